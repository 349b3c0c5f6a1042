"""How a module reaches its machine: through Ansible's connection, and through the machine's BMC or commands."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleConnectionFailure

from ...module_utils.cluster.identity import Identity, identity_of
from ...module_utils.errors import MetalwakeError
from ...module_utils.hardware.model import HostIds
from ...module_utils.power.control import PowerControl, PowerReading
from ...module_utils.power.errors import Held, NoAnswer, Refused, Unsupported
from ...module_utils.power.holds import Hold, HoldKind
from ...module_utils.power.lan import accepts_connections, shows_life
from .role_settings import PowerSettings
from .settings import describe_power, wake_macs, wakes_without_discovery, work_rules
from .target import HostAction

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


def identify(action: HostAction) -> HostIds:
    action.ensure_root()
    ids: HostIds = _ask_host(action, {"action": "identify"})["ids"]
    return ids


def runs_ansible(ids: HostIds) -> bool:
    return _BOOT_ID.exists() and ids["boot_id"] == _BOOT_ID.read_text().strip()


def holds_in(report: dict[str, Any]) -> list[Hold]:
    return [Hold(*hold) for hold in report["holds"]]


class HostControl:
    def __init__(
        self, action: HostAction, settings: PowerSettings, ignored: Sequence[HoldKind], *, cut_power: bool
    ) -> None:
        self._action, self._settings, self._ignored, self._cut_power = action, settings, ignored, cut_power
        known, ids = action.remembered, action.host_ids
        self._identity = identity_of(known.node) if known.node else Identity()
        self._macs = wake_macs(settings, known.hardware)
        self._config, secrets = describe_power(
            action.host, replace(settings, ignore_holds=list(ignored)), known.hardware, self._macs
        )
        # Before site.yml has seen the host, only the host or its Node can say which system UUID the BMC must report.
        own_uuid = ids["system_uuid"] if ids else None
        self._config.system_uuid = self._config.system_uuid or self._identity.system_uuid or own_uuid or ""
        self._switch = PowerControl(self._config, secrets.__getitem__)
        self.by_switch = self._config.can_cut_power if cut_power else self._config.can_power_off
        if cut_power and not self.by_switch:
            raise MetalwakeError(
                f"Cutting the power of {action.host} needs power_ipmi, power_redfish or power_command."
            )
        self._logged_in = False
        self._request: str = "none"
        """What became of the power-off or reboot: none, accepted or doubtful."""

    def check(self) -> dict[str, Any]:
        self._logged_in = True
        return self._ask("check")

    def check_switch(self) -> None:
        """Raises if the BMC does not answer or is another machine's, or if a drain would be for nothing."""
        if self._cut_power:
            self._switch.switch_state()
        elif not self._switch.check_switch().shuts_down and self.by_switch and not self._logged_in:
            raise Refused(
                "its BMC offers no graceful shutdown, and Ansible cannot log in to the host. The module "
                "metalwake.k8s.shutdown with cut_power=true cuts its power"
            )

    def may_answer_a_login(self) -> bool:
        """A login is slow to fail, so it is tried only where sshd listens, or a jump host may hide it."""
        return self._action.may_be_hidden or accepts_connections(*self._action.ssh_address)

    def can_see_it_go(self) -> bool:
        """Whether we can tell that the machine goes off.

        If logins failed before the request too, only the request's answer can.
        """
        has_witness = self._logged_in or self._config.tells_power_state
        return self._request != "doubtful" or has_witness or self._answers_directly

    def probe(self) -> PowerReading:
        return self._switch.probe(self._shows_life)

    def holds(self, *, for_power_off: bool = True) -> list[Hold]:
        """Always empty: the holds were checked before the drain, and are checked again with the power-off or reboot."""
        return []

    def power_on(self) -> None:
        raise Refused("shutdown powers nothing on")

    def power_off(self, *, again: bool) -> None:
        with self._going_down():
            if self._logged_in:
                self._require_no_holds("check" if self.by_switch else "power-off")
            if self.by_switch:
                self._power_off_by_switch(again=again)

    def reboot(self, boot_id: str) -> None:
        with self._going_down():
            self._require_no_holds("reboot", boot_id=boot_id, reboot_command=self._settings.reboot_command)

    @contextmanager
    def _going_down(self) -> Iterator[None]:
        answers_directly = self._answers_directly
        try:
            yield
        except NoAnswer:
            self._request = "doubtful"
            raise
        else:
            self._request = "accepted"
        finally:
            if self._logged_in or answers_directly:
                self._action.drop_connection()

    def _power_off_by_switch(self, *, again: bool) -> None:
        try:
            self._switch.power_off(force=self._cut_power, again=again)
        except Unsupported:
            if self._cut_power or not self._logged_in:
                raise
            self._require_no_holds("power-off")

    def _require_no_holds(self, action: str, **details: object) -> None:
        if holds := holds_in(self._ask(action, **details)):
            raise Held(holds)

    @cached_property
    def _answers_directly(self) -> bool:
        return accepts_connections(*self._action.ssh_address)

    def _shows_life(self) -> bool | None:
        """A dropped connection proves nothing: sshd is among the first things to stop."""
        action = self._action
        if self._request == "none":
            return self._logged_in or shows_life(*action.ssh_address)
        if self._answers_directly:
            return shows_life(*action.ssh_address)
        return not action.login_problem()

    def _ask(self, what: str, **details: object) -> dict[str, Any]:
        settings = self._settings
        arguments = {
            "action": what,
            "machine_id": self._identity.machine_id,
            "system_uuid": self._identity.system_uuid,
            "ignore_holds": [*self._ignored, *(["wake-on-lan"] if wakes_without_discovery(settings) else [])],
            "work": work_rules(settings),
            "macs": self._macs,
            "power_off_command": settings.off_command,
            **details,
        }
        return _ask_host(self._action, arguments)


def _ask_host(action: HostAction, arguments: dict[str, Any]) -> dict[str, Any]:
    # Only the module's own refusal is sure. Anything else may be the machine going down under a power-off.
    unsure = NoAnswer if arguments["action"] in ("power-off", "reboot") else Refused
    try:
        report = action.run_module("metalwake.k8s.power_host", arguments)
    except AnsibleConnectionFailure as error:
        raise unsure(str(error)) from error
    if report.get("failed"):
        detail = f"{report.get('msg')} {report.get('module_stderr', '')}".strip()
        raise (Refused if report.get("refused") else unsure)(f"{action.host}: {detail}")
    return report
