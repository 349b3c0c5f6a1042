# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The `component` module, which runs on the controller."""

from __future__ import annotations

from typing import Any, ClassVar

from ..plugin_utils.install import load_component, realize
from ..plugin_utils.site import Plan
from ..plugin_utils.site_action import SiteAction


class ActionModule(SiteAction):
    argument_spec: ClassVar[dict[str, dict[str, Any]]] = {
        "name": {"type": "str", "required": True},
        "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    }

    def execute(self) -> dict[str, Any]:
        name = self.arguments["name"]
        component, settings, site = load_component(name), self.settings(name), self.site()
        plan = Plan()
        wanted = self.arguments["state"] == "present" and settings.get("enabled", True)
        if wanted:
            plan = component.plan(site, settings)
        elif hasattr(component, "before_removal"):
            self.result["changed"] = component.before_removal(site, self.check_mode)
        for note in plan.notes:
            self._display.display(f"  {note}")
        outcome = realize(site, name, plan)
        self.record(outcome)
        self.settle(outcome, site.shared["wait_timeout"], plan.resources)
        if wanted and hasattr(component, "after_apply"):
            self.result["changed"] |= component.after_apply(site, settings, self.check_mode)
        return {"notes": plan.notes, "node_labels": plan.node_labels}
