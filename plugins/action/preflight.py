# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The `preflight` module, which runs on the controller."""

from __future__ import annotations

from typing import Any

from ansible.errors import AnsibleUndefinedVariable

from ..module_utils.cluster.client import CONFIG_MAP, NODE
from ..module_utils.cluster.nodes import is_awake
from ..module_utils.cluster.records import read_records
from ..module_utils.errors import MetalwakeError
from ..module_utils.names import SET_LABEL, SHUT_DOWN_ANNOTATION
from ..plugin_utils.components.registry import COMPONENTS
from ..plugin_utils.matching import NodeMatcher
from ..plugin_utils.read_settings import read_settings
from ..plugin_utils.site import set_name
from ..plugin_utils.site_action import SiteAction
from ..plugin_utils.variables import refuse_disagreement, refuse_typos


class ActionModule(SiteAction):
    def execute(self) -> dict[str, Any]:
        hosts = self.hosts()
        variables = {host.name: self.task_vars["hostvars"][host.name] for host in hosts}
        for warning in refuse_typos(set(self.task_vars).union(*variables.values())):
            self._display.warning(warning)
        refuse_disagreement(variables)
        self._refuse_bad_values()
        self._refuse_second_installation()
        matcher = NodeMatcher(self.cluster.list(NODE), read_records(self.cluster, self.shared.namespace))
        nodes = {host.name: matcher.node_of(host) for host in hosts}
        off = {name: node for name, node in nodes.items() if node and not is_awake(node)}
        by_hand = {
            name for name, node in off.items() if SHUT_DOWN_ANNOTATION in node["metadata"].get("annotations", {})
        }
        return {
            "to_visit": [name for name in nodes if name not in off],
            "asleep": [host.name for host in hosts if host.may_sleep and host.name in off.keys() - by_hand],
        }

    def _refuse_bad_values(self) -> None:
        """Or one for the play's last role would stop a run that is half done."""

        def known_by_now(name: str) -> Any:
            try:
                return self.variable(name)
            except AnsibleUndefinedVariable:
                # It may rest on facts. Its role checks it again.
                return None

        for role, component in COMPONENTS.items():
            if f"metalwake.k8s.{role}" in self.task_vars["ansible_play_role_names"]:
                read_settings(component.settings, known_by_now)

    def _refuse_second_installation(self) -> None:
        """Labels and cluster-wide objects can belong to one installation only."""
        for found in self.cluster.list(CONFIG_MAP, labels=f"{SET_LABEL}={set_name('discovery')}"):
            if (namespace := found["metadata"]["namespace"]) != self.shared.namespace:
                raise MetalwakeError(
                    f"Metalwake is installed in the namespace {namespace}, not in {self.shared.namespace}. "
                    f"Set metalwake_namespace: {namespace}. To move it, uninstall it from there first."
                )
