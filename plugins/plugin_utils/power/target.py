"""What the power modules share: all that is known of the task's host, whether it is on or not."""

from __future__ import annotations

import contextlib
import socket
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError

from ...module_utils.cluster.client import NODE, NoCluster, Object
from ...module_utils.cluster.nodes import internal_address
from ...module_utils.cluster.records import read_records
from ...module_utils.errors import MetalwakeError
from ...module_utils.hardware.model import Hardware, HostIds
from ...module_utils.power.lan import source_towards
from ..matching import Host, NodeMatcher
from ..site_action import SiteAction
from .connections import become_root, run_python

if TYPE_CHECKING:
    from ...module_utils.engine.store import Store


@dataclass
class Remembered:
    """What the cluster knows. `problem` says why there is no `node`."""

    name: str
    """Its Node's, also where that has been deleted."""
    matcher: NodeMatcher
    node: Object | None = None
    hardware: Hardware | None = None
    """From the cluster and not from this run's facts, since a later `wake` will have only that."""
    is_in_cluster: bool = False
    cluster_is_down: bool = False
    problem: str = ""


class HostAction(SiteAction):
    """All that the power modules ask of Ansible goes through here."""

    # A load balancer answers 503 for as long as the cluster is off, and the engine must get on with waking it.
    retry_seconds = 5

    host_ids: HostIds | None = None
    """What the host has said of itself in this task. Set it before `remembered` is read."""

    @property
    def host(self) -> str:
        return str(self.task_vars["inventory_hostname"])

    @property
    def is_local(self) -> bool:
        return bool(self._connection.transport == "local")

    @property
    def delegate(self) -> str | None:
        return str(self._task.delegate_to) if self._task.delegate_to else None

    @property
    def is_connected_to_host(self) -> bool:
        return not (self.is_local or self.delegate)

    @cached_property
    def remembered(self) -> Remembered:
        """A cluster that cannot be asked is not an error yet: the whole of it may be what is being woken."""
        try:
            records = read_records(self.cluster, self.shared.namespace)
            matcher = NodeMatcher(self.cluster.list(NODE), records, self._inventory)
        except MetalwakeError as error:
            is_down = not isinstance(error, NoCluster)
            return Remembered(self.host, NodeMatcher([], {}), cluster_is_down=is_down, problem=str(error))
        host = Host(self.host, variable=self.variable)
        node, names = matcher.node_of(host, self.host_ids), matcher.likely_names(host, self.host_ids)
        if node:
            name = node["metadata"]["name"]
            return Remembered(name, matcher, node, matcher.remembered_hardware(name, *matcher.stale_nodes), True)
        kept = [name for name in names if matcher.remembered_hardware(name) or self._store.read_lease(name).exists]
        problem = f"The cluster has no Node for {self.host}. Check the context, or set metalwake_node_name."
        hardware = matcher.remembered_hardware(*names)
        return Remembered((kept or names)[0], matcher, None, hardware, bool(kept), problem=problem)

    def confirm_node(self, ids: HostIds) -> None:
        """Raises unless the IDs that the host reports lead to the Node that was chosen without them."""
        chosen, self.host_ids = self.remembered.name, ids
        del self.remembered
        if self.remembered.name != chosen:
            raise MetalwakeError(f"it is the Node {self.remembered.name}, and not {chosen}. Run this again")

    def store(self) -> Store | None:
        """Where the engine keeps this host's steps, if the cluster knows it."""
        return self._store if self.remembered.is_in_cluster else None

    @cached_property
    def _store(self) -> Store:
        # Imported inside the task, which can report that msgspec is missing.
        from ...module_utils.engine.store import Store, namespace_for_leases

        return Store(self.cluster, namespace_for_leases(self.cluster, self.shared.namespace))

    def _inventory(self) -> list[Host]:
        return self.hosts() if self.task_vars["groups"].get(self.shared.nodes_group) else []

    @property
    def may_be_hidden(self) -> bool:
        """Whether a probe may miss the host: behind a router, a jump host may be the only way to it."""
        return self.is_connected_to_host and not source_towards(self.ssh_address[0])

    @cached_property
    def ssh_address(self) -> tuple[str, int]:
        variable = self.variables_of(self.host) if self.delegate else self.variable
        address = variable("ansible_host") or self.host
        port = int(variable("ansible_port") or 22)
        try:
            socket.getaddrinfo(address, port)
        except (OSError, UnicodeError):
            # An alias from ~/.ssh/config, or a name that vanishes while the machine is off.
            address = (self.remembered.node and internal_address(self.remembered.node)) or address
        return address, port

    def run_module(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        result: dict[str, Any] = self._execute_module(name, arguments, task_vars=self.task_vars)
        return result

    def run_on_peer(self, peer: str, program: str) -> str:
        return run_python(peer, self.variables_of(peer), self._task, self._play_context, program)

    def ensure_root(self) -> None:
        if self._connection.become is None and self._run_unprivileged("id -u")["stdout"].split()[-1:] != ["0"]:
            become_root(self._connection, self._task, self._play_context, self.variable)

    def login_problem(self) -> str | None:
        """Why Ansible cannot run a command on the host just now. This sees through jump hosts."""
        try:
            result = self._run_unprivileged("true")
        except AnsibleConnectionFailure as error:
            return str(error)
        return None if result["rc"] == 0 else str(result["stderr"]).strip() or f"status {result['rc']}"

    def drop_connection(self) -> None:
        """A shared SSH connection to a machine that lost power would hang whatever uses it next."""
        with contextlib.suppress(AnsibleError):
            self._connection.reset()

    def _run_unprivileged(self, command: str) -> dict[str, Any]:
        result: dict[str, Any] = self._low_level_execute_command(command, sudoable=False)
        return result
