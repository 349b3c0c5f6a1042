# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The `preflight` module, which runs on the controller."""

from __future__ import annotations

from typing import Any

from ..module_utils.cluster.client import NODE
from ..module_utils.cluster.nodes import is_awake
from ..module_utils.cluster.records import read_records
from ..module_utils.names import SHUT_DOWN_ANNOTATION
from ..plugin_utils.fleet import Fleet
from ..plugin_utils.site_action import SiteAction
from ..plugin_utils.variables import refuse_disagreement, refuse_typos


class ActionModule(SiteAction):
    def execute(self) -> dict[str, Any]:
        hosts = self.hosts()
        variables = {name: self.task_vars["hostvars"][name] for name in self.task_vars["groups"]["all"]}
        refuse_typos(set(self.task_vars).union(*variables.values()))
        refuse_disagreement(variables)
        fleet = Fleet(self.cluster.list(NODE), read_records(self.cluster, self.shared["namespace"]))
        nodes = {host.name: fleet.node_of(host) for host in hosts}
        off = {name: node for name, node in nodes.items() if node and not is_awake(node)}
        by_hand = {
            name for name, node in off.items() if SHUT_DOWN_ANNOTATION in node["metadata"].get("annotations", {})
        }
        return {
            "to_visit": [name for name in nodes if name not in off],
            "asleep": [host.name for host in hosts if host.may_sleep and host.name in off.keys() - by_hand],
        }
