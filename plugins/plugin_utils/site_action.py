"""The base of the action plugins that work on the whole site: it turns Ansible's variables into a Site."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

from ansible.errors import AnsibleUndefinedVariable

from ..module_utils.cluster.client import NODE
from ..module_utils.cluster.node_marks import owned_marks
from ..module_utils.cluster.records import read_records
from ..module_utils.errors import MetalwakeError
from .action import ControllerAction, UndefinedInSecret
from .component import Component
from .components.registry import COMPONENTS
from .matching import Host, NodeMatcher
from .options import RoleSettings
from .read_settings import SettingsT, Variables, read_settings
from .shared_settings import SharedSettings
from .site import Site, SiteMachine, set_name
from .validation import Spec, plain
from .variables import spec_of


def known_by_now(variable: Variables, *, in_play: bool = True) -> Variables:
    """Treat a value as unset if it depends on a task that has not run yet. Its role checks it again later.

    For a host in the play, Ansible would do that check, and its error would show a secret. So a secret must be known by
    now.
    """

    def known(name: str) -> Any:
        try:
            return variable(name)
        except AnsibleUndefinedVariable:
            return None
        except UndefinedInSecret:
            if in_play:
                raise
            return None

    return known


class SiteAction(ControllerAction):
    def variable(self, name: str, default: Any = None) -> Any:
        """A task that runs once may run on a host that is not a node, and lacks the variables of the nodes' group."""
        nodes = self.task_vars["groups"].get(str(super().variable("metalwake_nodes_group", "all")))
        if nodes and self.task_vars["inventory_hostname"] not in nodes and name in self.task_vars["hostvars"][nodes[0]]:
            return self.variables_of(nodes[0])(name)
        return super().variable(name, default)

    def spec_of(self, variable: str) -> Spec:
        return spec_of(variable)

    def variables_of(self, host: str) -> Callable[..., Any]:
        """As the inventory and -e give them, without a play's own."""
        # Ansible takes a millisecond to collect them, and most roles read those of few hosts.
        variables = cache(lambda: self.task_vars["hostvars"][host])

        def variable(name: str, default: Any = None) -> Any:
            return self.read(name, lambda: variables()[name], host) if name in variables() else default

        return variable

    def settings(self, settings: type[SettingsT]) -> SettingsT:
        return read_settings(settings, self.variable)

    def roles_of_play(self) -> list[tuple[Component[Any], RoleSettings]]:
        """Each with its settings, as far as those can be known by now."""
        return [
            (component, read_settings(component.settings, known_by_now(self.variable)))
            for role, component in COMPONENTS.items()
            if f"metalwake.k8s.{role}" in self.task_vars["ansible_play_role_names"]
        ]

    @cached_property
    def shared(self) -> SharedSettings:
        return self.settings(SharedSettings)

    def hosts(self) -> list[Host]:
        """All the inventory's nodes, also those that --limit leaves out of this run."""
        groups, group = self.task_vars["groups"], self.shared.nodes_group
        if not groups.get(group):
            raise MetalwakeError(
                f"The inventory has no host in the group {group}. Name your inventory with -i, "
                "and set metalwake_nodes_group to the group that holds the cluster's machines."
            )
        sleepers, repaired = self._members("sleep_group"), self._members("repair_group")
        return [self._host(plain(name), name in sleepers, name in repaired) for name in groups[group]]

    def _members(self, setting: str) -> set[str]:
        groups, group = self.task_vars["groups"], getattr(self.shared, setting)
        if group not in groups and group != getattr(SharedSettings(), setting):
            raise MetalwakeError(f"The inventory has no group {group}. Add it, or correct metalwake_{setting}.")
        return set(groups.get(group, []))

    def site(self) -> Site:
        nodes, hosts = self.cluster.list(NODE), self.hosts()
        matcher = NodeMatcher(nodes, read_records(self.cluster, self.shared.namespace), lambda: hosts)
        machines = matcher.machines(hosts)
        if self.check_mode:
            self._preview_earlier_roles(machines)
        minor = int(self.cluster.request("GET", "/version")["gitVersion"].split(".")[1])
        placed = {machine.host for machine in machines}
        left_out = {host.name: host.hardware is not None for host in hosts if host.name not in placed}
        return Site(self.cluster, self.shared, minor, machines, nodes, self.check_mode, left_out, matcher.stale_nodes)

    def _preview_earlier_roles(self, machines: list[SiteMachine]) -> None:
        """Check mode stores nothing, so show a role the labels and resources that the roles before it would bring."""
        for role in COMPONENTS:
            if not (result := self.variable(f"__{role}_result")):
                continue
            for machine in machines:
                for key in owned_marks(machine.node, set_name(role), "labels"):
                    del machine.labels[key]
                machine.labels.update(result.get("node_labels", {}).get(machine.name, {}))
                counts = result.get("resources", {}).get(machine.name, {}) if machine.awake else {}
                for section in ("capacity", "allocatable"):
                    machine.node["status"][section].update({name: str(n) for name, n in counts.items() if n})

    def _host(self, name: str, may_sleep: bool, may_repair: bool) -> Host:
        # Not the host's fact, which may come from a cache while the machine is off. A result holds no template.
        gathered = self.task_vars["hostvars"].raw_get(name).get("__metalwake_gathered", {}).get("ansible_facts", {})
        return Host(name, may_sleep, plain(gathered.get("metalwake_hardware")), self.variables_of(name), may_repair)
