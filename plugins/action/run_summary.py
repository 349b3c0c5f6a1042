# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The `run_summary` module, which runs on the controller."""

from __future__ import annotations

from typing import Any

from ..plugin_utils.components.registry import COMPONENTS
from ..plugin_utils.matching import Host
from ..plugin_utils.run_summary import Missed, Run, summary
from ..plugin_utils.site_action import SiteAction

_GATHERED = "__metalwake_gathered"


class ActionModule(SiteAction):
    """It reads what the roles' tasks have registered."""

    def execute(self) -> dict[str, Any]:
        hosts, preflight = self.hosts(), self.variable("__metalwake_preflight")
        results = {role: result for role in COMPONENTS if (result := self.variable(f"__{role}_result"))}
        guards = {host.name: host.variable("__power_guard", {}) for host in hosts}
        others = [self.variable("__metalwake_checked", {}), preflight, self.variable("__power_chosen", {})]
        run = Run(
            check_mode=self.check_mode,
            diff_is_short=bool(self._task.diff) and not self.shared.full_diff,
            results=results,
            other_changes=self._other_changes(hosts, guards),
            missed={host.name: why for host in hosts if (why := self._missed(host, preflight, guards[host.name]))},
            warnings=[warning for result in (*others, *results.values()) for warning in result.get("warned", [])],
        )
        text = summary(run)
        self._display.banner("SUMMARY")
        self._display.display(text)
        return {"summary": text}

    def _missed(self, host: Host, preflight: dict[str, Any], guard: dict[str, Any]) -> Missed | None:
        if host.name not in self.task_vars["ansible_play_hosts_all"]:
            return Missed.NOT_IN_PLAY
        if host.name not in self.task_vars["ansible_play_hosts"]:
            return Missed.FAILED
        if host.hardware and not guard.get("unreachable"):
            return None
        if guard.get("unreachable") or host.variable(_GATHERED, {}).get("unreachable"):
            return Missed.UNREACHABLE
        return Missed.ASLEEP if host.name in preflight["asleep"] else Missed.DOWN

    def _other_changes(self, hosts: list[Host], guards: dict[str, Any]) -> dict[str, list[str]]:
        # The tun_plugin role's tasks cannot register a result, so this goes by what they were to do.
        tun = self.variable("__tun_plugin_todo", {}).get("hosts", {})
        stopping = set(tun.get("stop_loading", []))
        stopped = (one.name for one in hosts if one.name in stopping and one.variable(_GATHERED)["tun_loads_at_boot"])
        on_hosts = {
            "woken": set(self.variable("__metalwake_todo")["hosts"]["wake"]),
            "the tun module": {*tun.get("load", []), *tun.get("load_at_boot", []), *stopped},
            "the power-off guard and Wake-on-LAN": {name for name, guard in guards.items() if guard.get("changed")},
        }
        not_failed = self.task_vars["ansible_play_hosts"]
        changes = {what: [one for one in not_failed if one in names] for what, names in on_hosts.items()}
        new_key = self.variable("__power_chosen", {}).get("changed")
        return ({"a new power-off key": []} if new_key else {}) | {what: on for what, on in changes.items() if on}
