# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The `preflight` module, which runs on the controller."""

from __future__ import annotations

from typing import Any

from ansible import context

from ..module_utils.cluster.client import CONFIG_MAP, NODE, Object
from ..module_utils.cluster.nodes import is_awake, is_ready
from ..module_utils.cluster.records import read_records
from ..module_utils.errors import MetalwakeError
from ..module_utils.names import SET_LABEL, SHUT_DOWN_ANNOTATION
from ..plugin_utils.command_line import refuse_dropped_words
from ..plugin_utils.components.autoscaler.settings import AutoscalerSettings
from ..plugin_utils.components.gpu_health.settings import GpuHealthSettings
from ..plugin_utils.inventory_files import refuse_half_read
from ..plugin_utils.matching import Host, NodeMatcher
from ..plugin_utils.power.role_settings import PowerSettings
from ..plugin_utils.power.stranding import is_with_autoscaler, may_be_in_repair
from ..plugin_utils.read_settings import with_host_values
from ..plugin_utils.site import set_name
from ..plugin_utils.site_action import SiteAction, known_by_now
from ..plugin_utils.variables import (
    misnamed_groups,
    nested_variables,
    refuse_disagreement,
    refuse_mistyped_groups,
    refuse_typos,
    unused_names,
)


class ActionModule(SiteAction):
    def execute(self) -> dict[str, Any]:
        refuse_half_read(self.ansible_inventory, self.task_vars["ansible_inventory_sources"])
        hosts = self.hosts()
        self._check_variables(hosts)
        self._refuse_second_installation()
        matcher = NodeMatcher(self.cluster.list(NODE), read_records(self.cluster, self.shared.namespace), lambda: hosts)
        # A host that could be either of two Nodes is visited, since its boot ID settles that.
        off = {host.name: node for host in hosts if (node := matcher.likely_node(host)) and not self._is_up(host, node)}
        return {
            "to_visit": [host.name for host in hosts if host.name not in off],
            "asleep": [host.name for host in hosts if host.name in off and _was_put_to_sleep(host, off[host.name])],
            "warned": self.warned,
        }

    def _is_up(self, host: Host, node: Object) -> bool:
        """An exclusively reserved machine counts as up. So does one that a repair keeps pods off, if a person is fixing
        it or this run ends the repair.
        """
        if is_awake(node) or not (is_ready(node) and (may_be_in_repair(node) or is_with_autoscaler(node))):
            return is_awake(node)
        # Imported inside the task, which can report that msgspec is missing.
        from ..module_utils.engine.node import view_of
        from ..plugin_utils.power.repair_state import may_be_visited

        roles = (settings for _component, settings in self.roles_of_play())
        switched_off = any(isinstance(one, PowerSettings | AutoscalerSettings) and not one.enabled for one in roles)
        forgets = with_host_values(GpuHealthSettings(), host.name, known_by_now(host.variable)).forget_missing_gpus
        return may_be_visited(view_of(node), awaits_gpus=host.may_repair and not (switched_off or forgets))

    def _check_variables(self, hosts: list[Host]) -> None:
        """A bad value for the last role or the last host would otherwise stop a run that is half done."""
        refuse_dropped_words(context.CLIARGS.get("extra_vars", ()))
        in_play = set(self.task_vars["ansible_play_hosts_all"])
        variables = {host.name: known_by_now(host.variable, in_play=host.name in in_play) for host in hosts}
        names = unused_names(self.task_vars, *map(self.task_vars["hostvars"].raw_get, variables))
        warnings = refuse_typos(names) + nested_variables(self.task_vars)
        self.warn(*warnings, *misnamed_groups(self.shared, self.task_vars["groups"]))
        # Where Ansible checks a role itself, it includes the hosts that are not nodes, and may quote their values.
        others = sorted(in_play - variables.keys())
        everyone = variables | {name: known_by_now(self.variables_of(name)) for name in others}
        for settings in (self.shared, *(settings for _component, settings in self.roles_of_play())):
            for name, variable in everyone.items():
                own = with_host_values(settings, name, variable)
                if isinstance(own, PowerSettings):
                    refuse_mistyped_groups(own.control_plane_groups, self.task_vars["groups"])
        refuse_disagreement(variables)

    def _refuse_second_installation(self) -> None:
        """Labels and cluster-wide objects can belong to one installation only."""
        for found in self.cluster.list(CONFIG_MAP, labels=f"{SET_LABEL}={set_name('discovery')}"):
            if (namespace := found["metadata"]["namespace"]) != self.shared.namespace:
                raise MetalwakeError(
                    f"Metalwake is installed in the namespace {namespace}, not in {self.shared.namespace}. "
                    f"Set metalwake_namespace: {namespace}. To move it, uninstall it from there first."
                )


def _was_put_to_sleep(host: Host, node: Object) -> bool:
    """Also true for a host that has just left the sleep group, because it must be awake to leave the autoscaler."""
    by_hand = SHUT_DOWN_ANNOTATION in node["metadata"].get("annotations", {})
    return (host.may_sleep or is_with_autoscaler(node)) and not (
        by_hand or (may_be_in_repair(node) and _is_restarting(node))
    )


def _is_restarting(node: Object) -> bool:
    """A wake would cut a power cycle short, maybe while the machine's volumes are being detached."""
    from ..module_utils.engine.node import view_of
    from ..plugin_utils.power.repair_state import is_restarting

    return is_restarting(view_of(node))
