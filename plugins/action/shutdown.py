# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The `shutdown` module, which runs on the controller."""

from __future__ import annotations

from typing import Any, ClassVar

from ..module_utils.power.holds import HOLD_KINDS
from ..plugin_utils import forms
from ..plugin_utils.power.target import HostAction


class ActionModule(HostAction):
    argument_spec: ClassVar[dict[str, dict[str, Any]]] = {
        "drain": {"type": "bool", "default": True},
        "drain_timeout": {"type": "int", "default": 300, "context": {"form": forms.SECONDS}},
        "timeout": {"type": "int", "default": 300, "context": {"form": forms.SECONDS}},
        "ignore_holds": {"type": "list", "elements": "str", "choices": list(HOLD_KINDS), "default": []},
        "force": {"type": "bool", "default": False},
        "cut_power": {"type": "bool", "default": False},
    }

    def execute(self) -> dict[str, Any]:
        # Imported here, so that a missing library is reported with the command that installs it.
        from ..plugin_utils.power.shutdown import Shutdown

        return Shutdown(self).run()
