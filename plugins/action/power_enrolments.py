# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The `power_enrolments` module, which runs on the controller."""

from __future__ import annotations

from typing import Any

from ..module_utils.errors import MetalwakeError
from ..plugin_utils.power.key import ensure_key
from ..plugin_utils.power.settings import (
    describe_power,
    host_settings,
    machine_settings,
    opted_in,
    runs_control_plane,
    wake_macs,
    wakes_without_discovery,
)
from ..plugin_utils.power.target import HostAction


class ActionModule(HostAction):
    def execute(self) -> dict[str, Any]:
        in_play = self.settings("power")
        if not (in_play["enabled"] and self.task_vars["groups"].get(self.shared["sleep_group"])):
            return {"enrolments": {}}
        # A play's own variables are not seen for a host that is asleep, nor by `wake` and `shutdown`.
        for name, value in host_settings(self.host, self.variables_of(self.host)).items():
            if name != "enabled" and value != in_play[name]:
                raise MetalwakeError(f"power_{name} is set in a play or role. Move it to the inventory.")
        enrolments = {}
        for machine in self.site().machines:
            if machine.reached and opted_in(machine) and not runs_control_plane(machine):
                settings = machine_settings(machine)
                macs = wake_macs(settings, machine.hardware)
                # Bad settings stop the run before any host is changed.
                describe_power(machine.name, settings, machine.hardware, macs)
                enrolments[machine.host] = {
                    "user": settings["ssh_user"],
                    "macs": macs,
                    "needs_card": not wakes_without_discovery(settings),
                    "power_off_command": settings["off_command"],
                }
        key, created = ensure_key(self.cluster, self.shared["namespace"], dry_run=self.check_mode)
        return {
            "changed": created,
            "enrolments": {host: {**one, "public_key": key} for host, one in enrolments.items()},
        }
