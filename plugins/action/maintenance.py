# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The `maintenance` module, which runs on the controller."""

from __future__ import annotations

from typing import Any, ClassVar

from ..module_utils.power.holds import HOLD_KINDS
from ..plugin_utils import forms
from ..plugin_utils.power.target import HostAction

_SECONDS = {"type": "int", "context": {"form": forms.STEP_SECONDS}}


class ActionModule(HostAction):
    argument_spec: ClassVar[dict[str, dict[str, Any]]] = {
        "state": {
            "type": "str",
            "required": True,
            "choices": ["drained", "rebooted", "restored", "failed", "released"],
        },
        "only_if_needed": {"type": "bool", "default": False},
        "reason": {"type": "str", "default": "a task failed"},
        "drain_timeout": {**_SECONDS, "default": 300},
        "boot_timeout": {**_SECONDS, "default": 600},
        "device_timeout": {**_SECONDS, "default": 120},
        "lock_time": {**_SECONDS, "default": 3600},
        "ignore_holds": {"type": "list", "elements": "str", "choices": list(HOLD_KINDS), "default": []},
        "force": {"type": "bool", "default": False},
        "take_over": {"type": "bool", "default": False},
    }

    def execute(self) -> dict[str, Any]:
        # Imported here, so that a missing library is reported with the command that installs it.
        from ..plugin_utils.power.maintenance import MaintenanceStep

        return MaintenanceStep(self).run()
