# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The `wake` module, which runs on the controller."""

from __future__ import annotations

from typing import Any, ClassVar

from ..plugin_utils import forms
from ..plugin_utils.power.target import HostAction


class ActionModule(HostAction):
    argument_spec: ClassVar[dict[str, dict[str, Any]]] = {
        # Raw, so that a number from YAML is seen as one.
        "mac": {"type": "raw"},
        "broadcast": {"type": "str", "context": {"form": forms.ADDRESS}},
        "port": {"type": "int", "context": {"form": forms.PORT}},
        "source": {"type": "str"},
        "secure_on": {"type": "raw"},
        "via": {"type": "str"},
        "wait": {"type": "raw", "default": "ssh"},
        "timeout": {"type": "int", "default": 600, "context": {"form": forms.SECONDS}},
    }

    def execute(self) -> dict[str, Any]:
        # Imported here, so that a missing library is reported with the command that installs it.
        from ..plugin_utils.power.wake import Wake

        return Wake(self).run()
