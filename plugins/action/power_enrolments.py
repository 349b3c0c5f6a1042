# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The `power_enrolments` module, which runs on the controller."""

from __future__ import annotations

from typing import Any

from ..module_utils.errors import MetalwakeError
from ..plugin_utils.power.key import ensure_key
from ..plugin_utils.power.settings import host_settings
from ..plugin_utils.power.target import HostAction


class ActionModule(HostAction):
    def execute(self) -> dict[str, Any]:
        # Here, where a missing library is reported with its cure.
        from ..plugin_utils.components.power import to_enrol

        in_play = self.settings("power")
        if not (in_play["enabled"] and self.task_vars["groups"].get(self.shared["sleep_group"])):
            return {"enrolments": {}}
        # A play's own variables are not seen for a host that is asleep, nor by `wake` and `shutdown`.
        for name, value in host_settings(self.host, self.variables_of(self.host)).items():
            if name != "enabled" and value != in_play[name]:
                raise MetalwakeError(f"power_{name} is set in a play or role. Move it to the inventory.")
        enrolments = to_enrol(self.site())
        key, created = ensure_key(self.cluster, self.shared["namespace"], dry_run=self.check_mode)
        return {
            "changed": created,
            "enrolments": {host: {**one, "public_key": key} for host, one in enrolments.items()},
        }
