# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The `maintenance_plan` module, which runs on the controller."""

from __future__ import annotations

from typing import Any, ClassVar

from ..module_utils.cluster.client import NODE
from ..module_utils.cluster.records import read_records
from ..plugin_utils import forms
from ..plugin_utils.matching import Host, NodeMatcher
from ..plugin_utils.power.maintenance_order import batches
from ..plugin_utils.site_action import SiteAction
from ..plugin_utils.validation import plain


class ActionModule(SiteAction):
    argument_spec: ClassVar[dict[str, dict[str, Any]]] = {
        "serial": {"type": "int", "default": 1, "context": {"form": forms.Number(least=1)}}
    }

    def execute(self) -> dict[str, Any]:
        hosts = [Host(name, variable=self.variables_of(name)) for name in plain(self.task_vars["ansible_play_hosts"])]
        matcher = NodeMatcher(self.cluster.list(NODE), read_records(self.cluster, self.shared.namespace), lambda: hosts)
        planned = batches(hosts, matcher.likely_node, self.arguments["serial"])
        return {"hosts": [name for batch in planned for name in batch], "serial": [len(batch) for batch in planned]}
