"""The `shutdown` action: look for reasons not to, drain, power off, and see it go."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleConnectionFailure

from ...module_utils.cluster.nodes import edit_node, is_awake
from ...module_utils.errors import MetalwakeError
from ...module_utils.polling import wait_out
from ...module_utils.power.control import Power
from ...module_utils.power.errors import NoAnswer, Refused
from ...module_utils.power.holds import HOLD_KINDS, Hold, describe
from ...module_utils.power.lan import accepts_connections, shows_life
from ...module_utils.power.marks import clear_shut_down, is_shut_down, mark_shut_down
from ...module_utils.power.vacate import objections, vacate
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


class Shutdown:
    def __init__(self, action: HostAction) -> None:
        if not action.is_connected_to_host:
            raise MetalwakeError(
                "shutdown does not run over a local connection or with delegate_to, where it would power off another "
                "machine than the one it drains. Run it for the host itself, over SSH."
            )
        self._action, self._host, self._options = action, action.host, action.arguments
        self._force: bool = self._options["force"]
        self._settings = host_settings(self._host, action.variable)
        self._ignored = [*HOLD_KINDS] if self._force else self._settings.ignore_holds + self._options["ignore_holds"]
        self._node, hardware = action.remembered.node, action.remembered.hardware
        self._identity = (self._node or {}).get("status", {}).get("nodeInfo", {})
        self._macs = wake_macs(self._settings, hardware)
        self._config, secrets = describe_power(self._host, self._settings, hardware, self._macs)
        # Before site.yml has seen the host, only its Node tells whose BMC it must be.
        self._config.system_uuid = self._config.system_uuid or self._identity.get("systemUUID", "")
        self._power = Power(self._config, secrets.__getitem__)
        self._by_switch = self._config.can_cut_power if self._options["cut_power"] else self._config.can_power_off
        if self._options["cut_power"] and not self._by_switch:
            raise MetalwakeError(f"Cutting the power of {self._host} takes power_ipmi, power_redfish or power_command.")

    def run(self) -> dict[str, Any]:
        problem = self._action.login_problem()
        reachable = not problem
        if reachable:
            self._action.ensure_root()
        elif self._is_already_off():
            return {"changed": self._keep_off(), "msg": f"{self._host} was already off.", "evicted": []}
        elif not (self._force and self._by_switch):
            return {"unreachable": True, "msg": f"{self._host} may be on, but cannot be reached: {problem}"}
        self._refuse_if_unwise(reachable)
        if self._action.check_mode:
            return {"changed": True, "msg": f"{self._host} would be drained and powered off.", "evicted": []}
        answered_directly = accepts_connections(*self._action.ssh_address)
        # Also if it fails from here on, since pods may have been evicted.
        self._action.result["changed"] = True
        try:
            evicted = self._drain()
            doubt = self._power_off(reachable)
        except (MetalwakeError, AnsibleConnectionFailure) as error:
            raise MetalwakeError(f"{self._host} stays on: {str(error).rstrip('.')}.{self._undo()}") from error
        if doubt and not (reachable or answered_directly or self._config.tells_power_state):
            # Logins failed before the request too, so that they still fail confirms nothing.
            raise MetalwakeError(
                f"{self._host} may still be on{doubt}. Look at its console. Its Node stays cordoned until `wake`."
            )
        self._confirm_off(answered_directly, doubt)
        return {"msg": f"{self._host} is off, and stays off until `wake`.", "evicted": evicted}

    def _is_already_off(self) -> bool:
        state = self._power.is_on()
        if state is not None:
            return not state
        return self._node is not None and not is_awake(self._node) and shows_life(*self._action.ssh_address) is False

    def _keep_off(self) -> bool:
        """A machine that the autoscaler put to sleep now stays off too. Tells whether that is a change."""
        if self._node is None or is_shut_down(self._node):
            return False
        if not self._action.check_mode:
            edit_node(self._action.cluster, self._node["metadata"]["name"], mark_shut_down)
        return True

    def _refuse_if_unwise(self, reachable: bool) -> None:
        node = self._node
        if node is None and (self._options["drain"] or not self._force):
            raise MetalwakeError(
                f"{self._host} stays on, because there is no telling what runs on it. "
                f"{self._action.remembered.problem} To power it off regardless, give drain=false and force=true."
            )
        # Even `force` does not pass a host that is not this Node, or a BMC that is not this host's.
        report = self._ask_host("check") if reachable else {}
        if self._by_switch or not self._force:
            self._power.switch_state()
        if node is None or self._force:
            return
        reasons = objections(self._action.cluster, node, self._ignored, will_drain=self._options["drain"])
        if _BOOT_ID.exists() and report["boot_id"] == _BOOT_ID.read_text().strip():
            reasons.append("it is the machine that runs Ansible")
        if group := control_plane_group(self._settings, self._action.task_vars["group_names"]):
            reasons.append(f"it is in the control-plane group {group}")
        if report["control_plane"]:
            reasons.append(f"it runs {report['control_plane']}")
        if not (wakes_without_discovery(self._settings) or report["wakeable"]):
            reasons.append(NO_WAY_TO_WAKE)
        if report["holds"]:
            reasons.append(_describe(report))
        if reasons:
            raise MetalwakeError(
                f"{self._host} stays on: {'; '.join(reasons)}. ignore_holds overrides a reason by the name in "
                "brackets, and force=true overrides them all."
            )

    def _drain(self) -> list[str]:
        name = self._action.node_name
        if name is None:
            return []
        edit_node(self._action.cluster, name, mark_shut_down)
        timeout = self._options["drain_timeout"] if self._options["drain"] else None
        if timeout is None and self._force:
            return []
        return vacate(self._action.cluster, name, self._ignored, timeout)

    def _undo(self) -> str:
        """The mark of an earlier shutdown stays. Returns what the error should say of the Node."""
        if self._node is None or is_shut_down(self._node):
            return ""
        try:
            edit_node(self._action.cluster, self._node["metadata"]["name"], clear_shut_down)
        except MetalwakeError:
            return " Its Node is still cordoned: `wake` undoes that once the API answers."
        return " Its Node is as it was."

    def _power_off(self, reachable: bool) -> str:
        """Raises only if the machine surely stays on. Returns why the request may not have worked, if it may not."""
        # The host is asked again, since a drain takes long enough for someone to log in.
        if self._by_switch and reachable:
            _respect_holds(self._ask_host("check"))
        try:
            if self._by_switch:
                self._power.power_off(force=self._options["cut_power"])
            else:
                _respect_holds(self._ask_host("power-off"))
        except (NoAnswer, AnsibleConnectionFailure) as error:
            return f" ({error})"
        return ""

    def _ask_host(self, action: str) -> dict[str, Any]:
        arguments = {
            "action": action,
            "machine_id": self._identity.get("machineID", ""),
            "system_uuid": self._identity.get("systemUUID", ""),
            "ignore_holds": self._ignored + (["wake-on-lan"] if wakes_without_discovery(self._settings) else []),
            "macs": self._macs,
            "power_off_command": self._settings.off_command,
        }
        report = self._action.run_module("metalwake.k8s.power_host", arguments)
        if report.get("failed"):
            detail = f"{report.get('msg')} {report.get('module_stderr', '')}".strip()
            # Output from the module itself has `refused`; anything else may be the machine going down under it.
            kind = NoAnswer if action == "power-off" and not report.get("refused") else Refused
            raise kind(f"{self._host}: {detail}")
        return report

    def _confirm_off(self, answered_directly: bool, doubt: str) -> None:
        """A dropped connection proves nothing: sshd is among the first things to stop."""
        self._action.drop_connection()
        if wait_out(lambda: not self._is_seen_off(answered_directly), self._options["timeout"]):
            raise MetalwakeError(
                f"{self._host} was told to power off, but is not seen to be off after {self._options['timeout']} s"
                f"{doubt}. Look at its console. Its Node stays cordoned until `wake`."
            )

    def _is_seen_off(self, answered_directly: bool) -> bool:
        if self._config.tells_power_state:
            return self._power.is_on() is False
        if not self._is_silent(answered_directly):
            return False
        # One silence may be a lost packet.
        time.sleep(0.5)
        return self._is_silent(answered_directly)

    def _is_silent(self, answered_directly: bool) -> bool:
        if answered_directly:
            return shows_life(*self._action.ssh_address) is False
        return bool(self._action.login_problem())


def _respect_holds(report: dict[str, Any]) -> None:
    if report["holds"]:
        raise Refused(_describe(report))


def _describe(report: dict[str, Any]) -> str:
    return describe(Hold(*hold) for hold in report["holds"])
