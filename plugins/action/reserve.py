# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The `reserve` module, which runs on the controller."""

from __future__ import annotations

import getpass
import time
from typing import Any, ClassVar

from ..module_utils.errors import MetalwakeError
from ..plugin_utils import forms
from ..plugin_utils.power.target import HostAction


class ActionModule(HostAction):
    argument_spec: ClassVar[dict[str, dict[str, Any]]] = {
        "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
        # Raw, so that a number from YAML is seen as one.
        "duration": {"type": "raw"},
        "until": {"type": "raw"},
        "time_zone": {"type": "str"},
        "owner": {"type": "str"},
        "reason": {"type": "str"},
        "exclusive": {"type": "bool", "default": False},
        "wait": {"type": "bool", "default": True},
        "timeout": {"type": "int", "default": 600, "context": {"form": forms.SECONDS}},
    }
    mutually_exclusive = (("duration", "until"),)

    def execute(self) -> dict[str, Any]:
        # Imported here, so that a missing library is reported with the command that installs it.
        from ..module_utils.cluster.reservations import clock_time
        from ..module_utils.engine.node import view_of
        from ..plugin_utils.power import reserve
        from ..plugin_utils.power.wake import Wake

        arguments, known = self.arguments, self.remembered
        owner = reserve.checked_owner(arguments["owner"] or self.variable("awx_user_name") or getpass.getuser())
        if known.node is None:
            raise MetalwakeError(f"A reservation is kept on the machine's Node. {known.problem}")
        if arguments["state"] == "absent":
            ended, others = reserve.end_reservation(self.cluster, known.name, owner, check_mode=self.check_mode)
            if others and not ended:
                self.warn(
                    f"{known.name} has no reservation by {owner}, but by {', '.join(others)}. To end one of those, "
                    "set owner to that name."
                )
            return {"changed": ended, "owner": owner}
        wanted, node = reserve.reservation_from(arguments, owner, time.time()), view_of(known.node)
        changed = reserve.reserve(self.cluster, known.name, wanted, check_mode=self.check_mode)
        self.result |= {"changed": changed, "owner": owner, "until": clock_time(wanted.until)}
        if not (reserve.is_looked_after(node) or node.ready):
            arguments |= dict.fromkeys(("mac", "broadcast", "port", "source", "secure_on", "via"))
            arguments["wait"] = "ready" if arguments["wait"] else "none"
            self.result["changed"] = Wake(self).run()["changed"] or changed
        elif reserve.is_looked_after(node) and arguments["wait"] and not self.check_mode:
            reserve.await_reservation(self.cluster, known.name, wanted, arguments["timeout"])
        return {}
