"""Matching inventory hosts to Nodes, and making sure that they are the same machines."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..module_utils.cluster.client import Object
from ..module_utils.errors import MetalwakeError
from ..module_utils.hardware.model import Hardware
from .site import SiteMachine, no_variables


@dataclass(frozen=True)
class Host:
    name: str
    may_sleep: bool = False
    hardware: Hardware | None = None
    """As read in this run."""
    variable: Callable[..., Any] = no_variables


class NodeMatcher:
    def __init__(self, nodes: Sequence[Object], records: Mapping[str, Mapping[str, Object]]) -> None:
        self._nodes = {node["metadata"]["name"]: node for node in nodes}
        self._records = records
        self._remembered = records.get("hardware", {})
        self._node_names = {record["host"]: name for name, record in self._remembered.items()}

    def node_of(self, host: Host) -> Object | None:
        if chosen := host.variable("metalwake_node_name", ""):
            return self._nodes.get(chosen)
        own_name = host.hardware["hostname"] if host.hardware else self._node_names.get(host.name, "")
        names = (host.name, own_name, host.name.partition(".")[0], own_name.partition(".")[0])
        return next((self._nodes[name.lower()] for name in names if name.lower() in self._nodes), None)

    def machines(self, hosts: Sequence[Host]) -> list[SiteMachine]:
        """Every Node whose hardware is known. Raises if a host that answered is not the Node of its name."""
        host_of: dict[str, Host] = {}
        for host in hosts:
            node = self.node_of(host)
            self._confirm(host, node)
            name = node["metadata"]["name"] if node else None
            if name and host_of.setdefault(name, host) is not host:
                raise MetalwakeError(
                    f"The hosts {host_of[name].name} and {host.name} both match the Node {name}. "
                    "Remove one from the inventory, or give it its own metalwake_node_name."
                )
        machines = (self._machine(name, host_of.get(name)) for name in sorted(self._nodes))
        return [machine for machine in machines if machine]

    def _machine(self, name: str, host: Host | None) -> SiteMachine | None:
        fresh = host.hardware if host else None
        remembered = self._remembered.get(name, {}).get("hardware")
        hardware = _steadied(fresh, remembered) if fresh and remembered else fresh or remembered
        if not hardware or _difference(hardware, self._nodes[name]):
            return None
        records = {topic: by_node[name] for topic, by_node in self._records.items() if name in by_node}
        if host is None:
            return SiteMachine(self._nodes[name], hardware, records=records)
        return SiteMachine(self._nodes[name], hardware, host.name, host.may_sleep, bool(fresh), records, host.variable)

    def _confirm(self, host: Host, node: Object | None) -> None:
        if not host.hardware:
            return
        problem = _difference(host.hardware, node) if node else None
        if node and not problem:
            return
        twins = [name for name, other in self._nodes.items() if not _difference(host.hardware, other)]
        if len(twins) == 1:
            raise MetalwakeError(
                f"The host {host.name} is the Node {twins[0]}, which its name does not say. "
                f"Check its address, or set metalwake_node_name: {twins[0]} for it. Nothing was changed."
            )
        if node:
            raise MetalwakeError(
                f"The host {host.name} is not the Node {node['metadata']['name']} of this cluster: {problem}. "
                "Check the kubeconfig's context and the host's address. Nothing was changed."
            )


def _steadied(fresh: Hardware, remembered: Hardware) -> Hardware:
    """The kernel reserves a little more or less memory at each boot, which is no change of hardware."""
    same_memory = math.isclose(fresh["memory"]["total_bytes"], remembered["memory"]["total_bytes"], rel_tol=0.01)
    return {**fresh, "memory": remembered["memory"]} if same_memory else fresh


def _difference(hardware: Hardware, node: Object) -> str | None:
    """Why this hardware cannot be shown to be that Node. Clones share a machine ID, so every known ID must agree."""
    info = node.get("status", {}).get("nodeInfo", {})
    pairs = {
        "machine ID": (hardware["machine_id"], info.get("machineID")),
        "system UUID": (hardware["system_uuid"], info.get("systemUUID")),
    }
    known = {what: (ours.lower(), theirs.lower()) for what, (ours, theirs) in pairs.items() if ours and theirs}
    if not known:
        return "they have neither a machine ID nor a system UUID to compare"
    differing = (
        f"its {what} is {ours}, the Node's {theirs}" for what, (ours, theirs) in known.items() if ours != theirs
    )
    return next(differing, None)
