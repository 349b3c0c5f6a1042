"""The `shutdown` action: look for reasons not to, drain, power off, and see it go."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any, ClassVar

from ansible.errors import AnsibleConnectionFailure

from ...module_utils.cluster.nodes import edit_node, is_awake
from ...module_utils.errors import MetalwakeError
from ...module_utils.power.errors import NoAnswer, Refused
from ...module_utils.power.holds import HOLD_KINDS, Hold, describe
from ...module_utils.power.lan import accepts_connections, shows_life
from ...module_utils.power.marks import clear_shut_down, is_shut_down, mark_shut_down
from ...module_utils.power.vacate import objections, vacate
from .connections import become_root
from .settings import (
    NO_WAY_TO_WAKE,
    control_plane_group,
    describe_power,
    host_settings,
    wake_macs,
    wakes_without_discovery,
)
from .target import HostAction

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class Shutdown(HostAction):
    argument_spec: ClassVar[dict[str, dict[str, Any]]] = {
        "drain": {"type": "bool", "default": True},
        "drain_timeout": {"type": "int", "default": 300},
        "timeout": {"type": "int", "default": 300},
        "ignore_holds": {"type": "list", "elements": "str", "choices": list(HOLD_KINDS), "default": []},
        "force": {"type": "bool", "default": False},
        "cut_power": {"type": "bool", "default": False},
    }

    def execute(self) -> dict[str, Any]:
        if self.is_local or self._task.delegate_to:
            raise MetalwakeError(
                "shutdown does not run over a local connection or with delegate_to, where it would power off another "
                "machine than the one it drains. Run it for the host itself, over SSH."
            )
        self._prepare()
        node = self.remembered.node
        unreachable = self._log_in()
        if unreachable and self._is_already_off():
            # A machine that the autoscaler put to sleep now stays off too.
            changed = node is not None and not is_shut_down(node)
            if node and changed and not self.check_mode:
                edit_node(self.cluster, node["metadata"]["name"], mark_shut_down)
            return {"changed": changed, "msg": f"{self.host} was already off.", "evicted": []}
        if unreachable and not (self._force and self._by_switch):
            return {"unreachable": True, "msg": f"{self.host} may be on, but cannot be reached: {unreachable}"}
        self._reachable = not unreachable
        self._refuse_if_unwise()
        if self.check_mode:
            return {"changed": True, "msg": f"{self.host} would be drained and powered off.", "evicted": []}
        answered_directly = accepts_connections(*self.ssh_address)
        evicted = self._drain_and_power_off()
        self._confirm_off(answered_directly)
        return {"changed": True, "msg": f"{self.host} is off, and stays off until `wake`.", "evicted": evicted}

    def _prepare(self) -> None:
        # Here, where a missing library is reported with its cure.
        from ...module_utils.power.control import Power

        self._force: bool = self.arguments["force"]
        self._doubt = ""
        self._settings = host_settings(self.host, self.variable)
        self._ignored = (
            [*HOLD_KINDS] if self._force else self._settings["ignore_holds"] + self.arguments["ignore_holds"]
        )
        self._macs = wake_macs(self._settings, self.remembered.hardware)
        self._config, secrets = describe_power(self.host, self._settings, self.remembered.hardware, self._macs)
        self._identity = (self.remembered.node or {}).get("status", {}).get("nodeInfo", {})
        # Before site.yml has seen the host, only its Node tells whose BMC it must be.
        self._config.system_uuid = self._config.system_uuid or self._identity.get("systemUUID", "")
        self._power = Power(self._config, secrets.__getitem__)
        self._by_switch = self._config.can_cut_power if self.arguments["cut_power"] else self._config.can_power_off
        if self.arguments["cut_power"] and not self._by_switch:
            raise MetalwakeError(f"Cutting the power of {self.host} takes power_ipmi, power_redfish or power_command.")

    def _log_in(self) -> str | None:
        """Become root if the task has not, or say why the host is out of reach."""
        if problem := self.login_problem():
            return problem
        if self._connection.become is None:
            user = self.run_unprivileged("id -u")["stdout"].split()
            if user[-1:] != ["0"]:
                become_root(self._connection, self._task, self._play_context, self.variable)
        return None

    def _is_already_off(self) -> bool:
        state = self._power.is_on()
        if state is not None:
            return not state
        node = self.remembered.node
        return node is not None and not is_awake(node) and shows_life(*self.ssh_address) is False

    def _refuse_if_unwise(self) -> None:
        node = self.remembered.node
        if node is None and (self.arguments["drain"] or not self._force):
            raise MetalwakeError(
                f"{self.host} stays on, because there is no telling what runs on it. {self.remembered.problem} "
                "To power it off regardless, give drain=false and force=true."
            )
        # Even `force` does not pass a host that is not this Node, or a BMC that is not this host's.
        report = self._ask_host("check") if self._reachable else {}
        if self._by_switch or not self._force:
            self._power.switch_state()
        if node is None or self._force:
            return
        reasons = objections(self.cluster, node, self._ignored, will_drain=self.arguments["drain"])
        if _BOOT_ID.exists() and report["boot_id"] == _BOOT_ID.read_text().strip():
            reasons.append("it is the machine that runs Ansible")
        if group := control_plane_group(self._settings, self.task_vars["group_names"]):
            reasons.append(f"it is in the control-plane group {group}")
        if report["control_plane"]:
            reasons.append(f"it runs {report['control_plane']}")
        if not (wakes_without_discovery(self._settings) or report["wakeable"]):
            reasons.append(NO_WAY_TO_WAKE)
        if report["holds"]:
            reasons.append(_describe(report))
        if reasons:
            raise MetalwakeError(
                f"{self.host} stays on: {'; '.join(reasons)}. ignore_holds overrides a reason by the name in "
                "brackets, and force=true overrides them all."
            )

    def _drain_and_power_off(self) -> list[str]:
        node = self.remembered.node
        name = self.node_name
        evicted = []
        # Also if it fails from here on, since pods may have been evicted.
        self.result["changed"] = True
        try:
            if name:
                edit_node(self.cluster, name, mark_shut_down)
                timeout = self.arguments["drain_timeout"] if self.arguments["drain"] else None
                if timeout is not None or not self._force:
                    evicted = vacate(self.cluster, name, self._ignored, timeout)
            try:
                self._power_off()
            except NoAnswer as error:
                # Whether it took effect shows in what follows.
                self._doubt = f" ({error})"
        except (MetalwakeError, AnsibleConnectionFailure) as error:
            outcome = self._undo(name) if node and name and not is_shut_down(node) else ""
            raise MetalwakeError(f"{self.host} stays on: {str(error).rstrip('.')}.{outcome}") from error
        return evicted

    def _undo(self, name: str) -> str:
        try:
            edit_node(self.cluster, name, clear_shut_down)
        except MetalwakeError:
            return " Its Node is still cordoned: `wake` undoes that once the API answers."
        return " Its Node is as it was."

    def _power_off(self) -> None:
        """The host is asked again, since a drain takes long enough for someone to log in."""
        if self._by_switch:
            if self._reachable and (report := self._ask_host("check"))["holds"]:
                raise Refused(_describe(report))
            self._power.power_off(force=self.arguments["cut_power"])
            return
        try:
            report = self._ask_host("power-off")
        except AnsibleConnectionFailure as error:
            raise NoAnswer(str(error)) from error
        if report["holds"]:
            raise Refused(_describe(report))

    def _ask_host(self, action: str) -> dict[str, Any]:
        arguments = {
            "action": action,
            "machine_id": self._identity.get("machineID", ""),
            "system_uuid": self._identity.get("systemUUID", ""),
            "ignore_holds": self._ignored + (["wake-on-lan"] if wakes_without_discovery(self._settings) else []),
            "macs": self._macs,
            "power_off_command": self._settings["off_command"],
        }
        report: dict[str, Any] = self._execute_module("metalwake.k8s.power_host", arguments, task_vars=self.task_vars)
        if report.get("failed"):
            detail = f"{report.get('msg')} {report.get('module_stderr', '')}".strip()
            # Output from the module itself has `refused`; anything else may be the machine going down under it.
            kind = NoAnswer if action == "power-off" and not report.get("refused") else Refused
            raise kind(f"{self.host}: {detail}")
        return report

    def _confirm_off(self, answered_directly: bool) -> None:
        """A dropped connection proves nothing: sshd is among the first things to stop."""
        deadline = time.monotonic() + self.arguments["timeout"]
        self.drop_connection()
        silences = 0
        while time.monotonic() < deadline:
            if self._config.tells_power_state:
                if self._power.is_on() is False:
                    return
            else:
                silent = shows_life(*self.ssh_address) is False if answered_directly else bool(self.login_problem())
                silences = silences + 1 if silent else 0
                if silences == 2:
                    return
            time.sleep(0.5)
        raise MetalwakeError(
            f"{self.host} was told to power off, but is not seen to be off after {self.arguments['timeout']} s"
            f"{self._doubt}. Look at its console. Its Node stays cordoned until `wake`."
        )


def _describe(report: dict[str, Any]) -> str:
    return describe(Hold(*hold) for hold in report["holds"])
