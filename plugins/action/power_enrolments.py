# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The `power_enrolments` module, which runs on the controller."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from ..module_utils.errors import MetalwakeError
from ..plugin_utils.components.power import ask_bmcs, to_enrol
from ..plugin_utils.options import options_of
from ..plugin_utils.power.key import ensure_key
from ..plugin_utils.power.role_settings import PowerSettings
from ..plugin_utils.power.settings import host_settings
from ..plugin_utils.power.target import HostAction


class ActionModule(HostAction):
    def execute(self) -> dict[str, Any]:
        in_play = self.settings(PowerSettings)
        groups = (self.shared.sleep_group, self.shared.repair_group)
        if not (in_play.enabled and any(map(self.task_vars["groups"].get, groups))):
            return {"enrolments": {}, "bmcs": {}}
        # A play's own variables are not seen for a host that is asleep, nor by `wake` and `shutdown`.
        seen, in_inventory = asdict(in_play), asdict(host_settings(self.host, self.variables_of(self.host)))
        for name, declared in options_of(PowerSettings).items():
            if declared.per_host and seen[declared.field_name] != in_inventory[declared.field_name]:
                raise MetalwakeError(f"{name} is set in a play or role. Move it to the inventory.")
        site = self.site()
        bmcs, warnings = ask_bmcs(site)
        enrolments = to_enrol(site, bmcs)
        self.warn(*warnings)
        key, created = ensure_key(self.cluster, self.shared.namespace, dry_run=self.check_mode)
        return {
            "changed": created,
            "bmcs": bmcs,
            "warned": self.warned,
            "enrolments": {host: {**one, "public_key": key} for host, one in enrolments.items()},
        }
