"""Matching inventory hosts to Nodes, by machine ID and system UUID. A name is only a hint."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..module_utils.cluster.client import Object
from ..module_utils.cluster.identity import Identity, boot_id_of, identity_of
from ..module_utils.cluster.nodes import condition, is_ready
from ..module_utils.errors import MetalwakeError
from ..module_utils.hardware.model import Hardware, HostIds
from .site import SiteMachine, no_variables


class Mismatch(MetalwakeError):
    """It cannot be determined which Node a host is."""


@dataclass(frozen=True)
class Host:
    name: str
    may_sleep: bool = False
    hardware: Hardware | None = None
    """As read in this run."""
    variable: Callable[..., Any] = no_variables
    may_repair: bool = False


class NodeMatcher:
    def __init__(
        self,
        nodes: Sequence[Object],
        records: Mapping[str, Mapping[str, Object]],
        inventory: Callable[[], Sequence[Host]] = tuple,
    ) -> None:
        self._nodes = {node["metadata"]["name"]: node for node in nodes}
        self._records, self._inventory = records, inventory
        self._remembered = records.get("hardware", {})
        self._remembered_names = {record["host"]: name for name, record in self._remembered.items()}
        self._names_by_id: dict[str, set[str]] = defaultdict(set)
        for name, node in self._nodes.items():
            for key in identity_of(node).lookup_keys():
                self._names_by_id[key].add(name)
        self.stale_nodes: dict[str, str] = {}
        """The Nodes that matched hosts have left behind under an earlier name, each with the one that they have now."""

    def likely_names(self, host: Host, ids: HostIds | None = None) -> list[str]:
        """What its Node may be called, the likeliest first."""
        if chosen := host.variable("metalwake_node_name", ""):
            return [chosen]
        own_name = ids["hostname"] if ids else self._remembered_names.get(host.name, "")
        names = (host.name, own_name, host.name.partition(".")[0], own_name.partition(".")[0])
        return list(dict.fromkeys(name.lower() for name in names if name))

    def remembered_hardware(self, *node_names: str) -> Hardware | None:
        return next((self._remembered[name]["hardware"] for name in node_names if name in self._remembered), None)

    def node_of(self, host: Host, ids: HostIds | None = None) -> Object | None:
        """The host's Node. `ids` are the IDs that the host has reported, where they do not come from its `hardware`."""
        ids = ids or host.hardware
        names = self.likely_names(host, ids)
        named = next((name for name in names if name in self._nodes), None)
        same = self._same_machine(ids, named, names)
        if ids and named and named not in same:
            raise Mismatch(self._why_not(host, _identity(ids), named, same))
        boot_id = ids.get("boot_id") if ids else None
        running = [name for name in same if boot_id and boot_id_of(self._nodes[name]) == boot_id]
        if len(same) > 1:
            same = sorted({*running, *self._without_clones(host, same, running[0] if running else named)})
        name = self._live_one(host, same, running, boot_id) if len(same) > 1 else next(iter(same), named)
        self.stale_nodes |= {other: name for other in same if name and other != name}
        return self._nodes[name] if name else None

    def likely_node(self, host: Host) -> Object | None:
        """Like `node_of`, but returns None instead of raising when the match is unclear."""
        try:
            return self.node_of(host)
        except Mismatch:
            return None

    def machines(self, hosts: Sequence[Host]) -> list[SiteMachine]:
        """Every Node whose hardware is known. Raises if a host cannot be matched to one Node."""
        host_of: dict[str, Host] = {}
        for host in hosts:
            node = self.node_of(host)
            name = node["metadata"]["name"] if node else None
            if name and host_of.setdefault(name, host) is not host:
                raise Mismatch(
                    f"The hosts {host_of[name].name} and {host.name} both match the Node {name}. "
                    "Remove one from the inventory, or correct its address."
                )
        found = {name: machine for name in sorted(self._nodes) if (machine := self._machine(name, host_of.get(name)))}
        # What is remembered under the old name is kept until the host has been reached under the new one.
        return [machine for name, machine in found.items() if self.stale_nodes.get(name) not in found]

    def _same_machine(self, ids: HostIds | None, named: str | None, names: Sequence[str]) -> list[str]:
        if named and not ids:
            identity = identity_of(self._nodes[named])
        else:
            known = ids or self.remembered_hardware(*names)
            identity = _identity(known) if known else Identity()
        candidates = {name for key in identity.lookup_keys() for name in self._names_by_id.get(key, ())}
        return sorted(name for name in candidates if identity.is_same_machine(identity_of(self._nodes[name])))

    def _without_clones(self, host: Host, same: Sequence[str], ours: str | None) -> list[str]:
        """Copies of one disk can share every ID. Those at another address, or with a host of their own, are other
        machines.
        """
        identity = identity_of(self._nodes[ours]) if ours else None
        return [
            name
            for name in same
            if name == ours
            or (
                self._host_by_node.get(name, host.name) == host.name
                and (identity is None or identity.is_same_machine(identity_of(self._nodes[name])))
            )
        ]

    @cached_property
    def _host_by_node(self) -> dict[str, str]:
        named = (
            (host, [name for name in self.likely_names(host) if name in self._nodes]) for host in self._inventory()
        )
        return {names[0]: host.name for host, names in named if names}

    def _live_one(self, host: Host, same: Sequence[str], running: Sequence[str], boot_id: str | None) -> str:
        """The Node of the host's present boot. Where that is not known: the Ready one, or else the last that was."""
        candidates = running or [name for name in same if not (boot_id and boot_id_of(self._nodes[name]))]
        ready = [name for name in candidates if is_ready(self._nodes[name])]
        heard = {name: condition(self._nodes[name], "Ready").get("lastHeartbeatTime", "") for name in candidates}
        live = ready or [name for name in candidates if heard[name] == max(heard.values())]
        if len(live) != 1:
            raise Mismatch(
                f"The Nodes {' and '.join(same)} have the same machine ID and system UUID, so Metalwake cannot tell "
                f"which is the host {host.name}. Delete the stale Node. If they are different machines, give each a "
                "machine ID of its own."
            )
        return live[0]

    def _why_not(self, host: Host, identity: Identity, named: str, same: Sequence[str]) -> str:
        """A name is no proof, but one that points to another machine shows a mistake."""
        problem = identity.difference(identity_of(self._nodes[named]))
        problem = problem or "they have neither a machine ID nor a system UUID to compare"
        fix = (
            f"It is the Node {' or '.join(same)}. Check the host's address, or set metalwake_node_name: {same[0]}."
            if same
            else "Check the kubeconfig's context and the host's address."
        )
        return f"The host {host.name} is another machine than the Node {named}: {problem}. {fix} Nothing was changed."

    def _machine(self, name: str, host: Host | None) -> SiteMachine | None:
        fresh = host.hardware if host else None
        remembered = self.remembered_hardware(name)
        hardware = _steadied(fresh, remembered) if fresh and remembered else fresh or remembered
        if not hardware or not _identity(hardware).is_same_machine(identity_of(self._nodes[name])):
            return None
        records = {topic: by_node[name] for topic, by_node in self._records.items() if name in by_node}
        if host is None:
            return SiteMachine(self._nodes[name], hardware, records=records)
        return SiteMachine(
            self._nodes[name], hardware, host.name, host.may_sleep, bool(fresh), records, host.variable, host.may_repair
        )


def _identity(ids: HostIds) -> Identity:
    return Identity(ids["machine_id"] or "", ids["system_uuid"] or "")


def _steadied(fresh: Hardware, remembered: Hardware) -> Hardware:
    """Keep the remembered memory size if it is nearly the same.

    The kernel reserves a little more or less at each boot.
    """
    same_memory = math.isclose(fresh["memory"]["total_bytes"], remembered["memory"]["total_bytes"], rel_tol=0.01)
    return {**fresh, "memory": remembered["memory"]} if same_memory else fresh
