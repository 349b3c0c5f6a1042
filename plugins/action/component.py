# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The `component` module, which runs on the controller."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, ClassVar

from ..module_utils.cluster.diff import Change
from ..module_utils.cluster.run_lease import running
from ..module_utils.errors import MetalwakeError
from ..plugin_utils.component import Component
from ..plugin_utils.components.registry import COMPONENTS
from ..plugin_utils.install import apply_plan, prune_bundles
from ..plugin_utils.options import ComponentSettings
from ..plugin_utils.read_settings import SettingsT
from ..plugin_utils.shared_settings import SharedSettings
from ..plugin_utils.short_diff import short_diff
from ..plugin_utils.site import Plan, Site
from ..plugin_utils.site_action import SiteAction


class ActionModule(SiteAction):
    argument_spec: ClassVar[dict[str, dict[str, Any]]] = {
        "name": {"type": "str", "required": True},
        "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    }

    def execute(self) -> dict[str, Any]:
        name = self.arguments["name"]
        if name not in COMPONENTS:
            raise MetalwakeError(f"There is no component {name}. There are: {', '.join(COMPONENTS)}.")
        component = COMPONENTS[name]
        settings, site = self.settings(component.settings), self.site()
        switched_off = isinstance(settings, ComponentSettings) and not settings.enabled
        removes = switched_off or self.arguments["state"] == "absent"
        # Every role depends on the role metalwake, so that role makes a play's first write, and an uninstall's last.
        is_first = isinstance(settings, SharedSettings)
        for other, its_settings in self.roles_of_play() if is_first and not removes else ():
            other.refuse_early(site, its_settings)
        needs_lease = not (self.check_mode or (is_first and removes))
        with running(site.cluster, site.namespace, site.shared.wait_timeout) if needs_lease else nullcontext():
            try:
                plan = self._remove(component, site) if removes else self._install(component, site, settings)
            finally:
                self.warn(*dict.fromkeys(site.warnings))
        return {
            "notes": plan.notes,
            "node_labels": plan.node_labels,
            "resources": plan.resources,
            "not_waited_for": sorted(plan.not_waited_for),
            "warned": self.warned,
        }

    def diff_of(self, changes: Sequence[Change]) -> list[dict[str, str]]:
        return list(map(self._in_full, changes)) if self.shared.full_diff else short_diff(changes, self._in_full)

    def _in_full(self, change: Change) -> dict[str, str]:
        shown = COMPONENTS[self.arguments["name"]].for_diff
        before, after = (obj and shown(obj) for obj in (change.before, change.after))
        return Change(change.subject, before, after).diff()

    def _install(self, component: Component[SettingsT], site: Site, settings: SettingsT) -> Plan:
        name, plan = settings.role, component.plan(site, settings)
        if self._display.verbosity or not self.variable("__metalwake_ends_with_summary"):
            for note in plan.notes:
                self._display.display(f"  {note}")
        self.result["changed"] = component.before_apply(site, plan)
        report = apply_plan(site, name, plan)
        if not plan.objects and any(change.after is None for change in report.changes):
            report.warnings.append(f"Removed what the role {name} had installed. {' '.join(plan.notes)}")
        self.record(report)
        self.wait_for(report, site.shared.wait_timeout, plan.resources, plan.not_waited_for)
        self.record(prune_bundles(site, name, report))
        self.result["changed"] |= component.after_apply(site, settings)
        return plan

    def _remove(self, component: Component[SettingsT], site: Site) -> Plan:
        self.result["changed"] = component.before_removal(site)
        report = apply_plan(site, component.settings.role, Plan())
        self.record(report)
        self.wait_for(report, site.shared.wait_timeout)
        self.result["changed"] |= component.after_removal(site)
        return Plan()
