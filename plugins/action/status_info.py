# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The `status_info` module, which runs on the controller."""

from __future__ import annotations

from typing import Any, ClassVar

from ..plugin_utils.site_action import SiteAction
from ..plugin_utils.status import status


class ActionModule(SiteAction):
    argument_spec: ClassVar[dict[str, dict[str, Any]]] = {"show": {"type": "bool", "default": False}}

    def execute(self) -> dict[str, Any]:
        found = status(self.site())
        if self.arguments["show"]:
            self._display.display(found["report"])
        return found
