"""The `wake` action."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

from ...module_utils.cluster.client import NODE, ApiError, Object, Unreachable
from ...module_utils.cluster.nodes import condition, is_ready, taints
from ...module_utils.engine.module_run import ModuleRun, TakenOver
from ...module_utils.engine.timing import Timing
from ...module_utils.engine.wake import NotUp, WakeByHand
from ...module_utils.engine.worker import Worker
from ...module_utils.errors import MetalwakeError
from ...module_utils.names import UNREADY_TAINTS
from ...module_utils.polling import wait_out
from ...module_utils.power.control import PowerControl, PowerReading
from ...module_utils.power.errors import Refused
from ...module_utils.power.holds import Hold
from ...module_utils.power.lan import accepts_connections, shows_life
from .means import REPEAT_SECONDS, Means, choose_means
from .role_settings import PowerSettings
from .settings import describe_power, host_settings, parse_macs
from .target import HostAction

_CONTROLLER = ("localhost", "127.0.0.1")
_WAITS = {"ssh": "ssh", "ready": "ready", "none": "none", "true": "ssh", "yes": "ssh", "false": "none", "no": "none"}
_PACKET_OPTIONS = ("mac", "broadcast", "port", "source", "secure_on")


class _WakeControl:
    """How `wake` reaches its machine."""

    def __init__(self, action: HostAction, settings: PowerSettings, choose_means: Callable[[], Means]) -> None:
        self._action, self._settings, self.choose_means = action, settings, cache(choose_means)

    def probe(self) -> PowerReading:
        action = self._action
        config, secrets = describe_power(action.host, self._settings, action.remembered.hardware, [])
        return PowerControl(config, secrets.__getitem__).probe(lambda: shows_life(*action.ssh_address))

    def power_on(self) -> None:
        self.choose_means().attempt()

    def holds(self, *, for_power_off: bool = True) -> list[Hold]:
        return []

    def power_off(self, *, again: bool) -> None:
        raise Refused("wake powers nothing off")

    def reboot(self, boot_id: str) -> None:
        raise Refused("wake reboots nothing")


class Wake:
    def __init__(self, action: HostAction) -> None:
        self._action, self._host, self._options = action, action.host, action.arguments
        self._deadline: float = time.monotonic() + self._options["timeout"]
        self._login_problem: str | None = None

    def run(self) -> dict[str, Any]:
        wait = _WAITS.get(str(self._options["wait"]).lower())
        if wait is None:
            raise MetalwakeError(f"wait must be ssh, ready or none, not {self._options['wait']!r}.")
        settings = host_settings(self._host, self._action.variable)
        given = {name: self._options[name] for name in _PACKET_OPTIONS if self._options[name] is not None}
        macs = parse_macs(self._options["mac"])
        if macs and self._belong_elsewhere(macs, settings):
            return self._wake_stranger(PowerSettings(**given))
        return self._wake_host(replace(settings, **given), wait)

    def _belong_elsewhere(self, macs: list[str], settings: PowerSettings) -> bool:
        if self._host_is_controller():
            return True
        hardware = self._action.remembered.hardware
        own = {*parse_macs(settings.mac), *(nic["mac"] for nic in (hardware["nics"] if hardware else []))}
        return bool(own) and own.isdisjoint(macs)

    def _host_is_controller(self) -> bool:
        # A play may say `connection: local` just because its hosts are off.
        return self._host in _CONTROLLER or self._action.variables_of(self._host)("ansible_connection") == "local"

    def _wake_stranger(self, settings: PowerSettings) -> dict[str, Any]:
        """The task's host is only the sender, and nothing tells whether the machine is up."""
        via = self._via() or (None if self._host_is_controller() else self._host)
        means = choose_means(self._action, settings, via, address=None)
        if not self._action.check_mode:
            means.attempt()
        return {"changed": True, "msg": "Sent a magic packet. Nothing confirms that it arrived.", **means.sent}

    def _wake_host(self, settings: PowerSettings, wait: str) -> dict[str, Any]:
        action = self._action
        control = _WakeControl(
            action, settings, lambda: choose_means(action, settings, self._via(), action.ssh_address[0])
        )
        # The Node is read before the host is tried, so that a Ready from after that try is not taken for a stale one.
        run = self._engine(control)
        was_up = self._is_up()
        if not was_up:
            control.choose_means()
            if action.is_connected_to_host:
                action.drop_connection()
        woken = self._run(run, control, was_up=was_up, timeout=None if wait == "none" else self._time_left())
        if wait == "ready" and not action.check_mode:
            self._await_ready(woken=woken)
        if not run.store and not action.check_mode:
            self._unmark_late(control, seen_up=was_up or wait != "none")
        elif run.record.managed and not action.check_mode:
            last = WakeByHand(self._engine(control), self._lets_us_in)
            last.hand_back(self._time_left() if wait == "ready" else 0)
            action.result["changed"] |= last.changed
        if not woken:
            return {"msg": f"{self._host} was already up.", "woken": False}
        return {"msg": f"Powered {self._host} on.", "woken": True, **control.choose_means().sent}

    def _engine(self, control: _WakeControl) -> ModuleRun:
        action = self._action
        timing = Timing(boot=max(self._options["timeout"], Timing().boot), wake_repeat=REPEAT_SECONDS)
        return ModuleRun(Worker(action.remembered.name, control, None), action.store(), timing, dry=action.check_mode)

    def _run(self, run: ModuleRun, control: _WakeControl, *, was_up: bool, timeout: float | None) -> bool:
        wake = WakeByHand(run, self._lets_us_in)
        try:
            return wake.run(was_up=was_up, timeout=timeout)
        except NotUp as error:
            hint = _hint(control.choose_means(), self._login_problem or str(error))
            raise MetalwakeError(f"{self._host} did not come up in {self._options['timeout']} s. {hint}") from error
        except TakenOver as error:
            raise MetalwakeError(f"{self._host} may not be up: {error}.") from error
        finally:
            self._action.result["changed"] |= wake.changed
            for warning in run.warnings:
                self._action.warn(warning)

    def _unmark_late(self, control: _WakeControl, *, seen_up: bool) -> None:
        """The cluster could not be asked at first, but may have come up with this machine."""
        action = self._action
        if seen_up and action.remembered.cluster_is_down:
            del action.remembered
        if seen_up and action.remembered.is_in_cluster:
            self._run(self._engine(control), control, was_up=True, timeout=self._time_left())
        else:
            action.warn(f"If `shutdown` cordoned {self._host}, it is still cordoned. {action.remembered.problem}")

    def _time_left(self) -> float:
        return self._deadline - time.monotonic()

    def _is_up(self) -> bool:
        if self._host_is_controller() or accepts_connections(*self._action.ssh_address):
            return True
        # A login is slow to fail, so it is tried only where a jump host may be hiding a running machine.
        node = self._action.remembered.node
        return self._action.may_be_hidden and (node is None or is_ready(node)) and self._action.login_problem() is None

    def _lets_us_in(self) -> bool:
        """sshd listens before it lets users in."""
        action = self._action
        if not (accepts_connections(*action.ssh_address) or action.may_be_hidden):
            return False
        self._login_problem = action.login_problem() if action.is_connected_to_host else None
        return self._login_problem is None

    def _via(self) -> str | None:
        via = self._options["via"] or self._action.delegate
        if via and via not in self._action.task_vars["hostvars"]:
            raise MetalwakeError(f"{via} cannot send the packet: it is not in the inventory.")
        return None if via in _CONTROLLER else via

    def _await_ready(self, *, woken: bool) -> None:
        """A Node stays Ready for a while after its machine went off, so only a newer report counts."""
        stale_heartbeat = _heartbeat(self._action.remembered.node or {}) if woken else None
        if problem := wait_out(lambda: self._why_not_ready(stale_heartbeat), self._time_left()):
            raise MetalwakeError(f"{self._host} is up, but its Node is not Ready. {problem}")

    def _why_not_ready(self, stale_heartbeat: str | None) -> str | None:
        action = self._action
        if action.remembered.node is None:
            # The API server may be coming up with this machine, so it is asked afresh.
            del action.remembered
        try:
            node = action.cluster.get(NODE, action.remembered.name) if action.remembered.node else None
        except (ApiError, Unreachable) as error:
            return str(error)
        if node and _takes_pods(node) and (stale_heartbeat is None or _heartbeat(node) != stale_heartbeat):
            return None
        return action.remembered.problem or "Look at the kubelet's log on it."


def _hint(means: Means, problem: str | None) -> str:
    if means.off_lan:
        return "Neither the controller nor any awake host is on its LAN: name a host that is, as `via`."
    return problem or "Check its power and cable, and that its firmware has Wake-on-LAN on and ErP off."


def _heartbeat(node: Object) -> str | None:
    return condition(node, "Ready").get("lastHeartbeatTime")


def _takes_pods(node: Object) -> bool:
    return is_ready(node) and not any(taint["key"] in UNREADY_TAINTS for taint in taints(node))
