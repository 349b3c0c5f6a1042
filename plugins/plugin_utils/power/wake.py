"""The `wake` action."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any, ClassVar

from ...module_utils.cluster.client import NODE, ApiError, Unreachable
from ...module_utils.cluster.nodes import condition, edit_node, is_awake, is_ready, taints
from ...module_utils.errors import MetalwakeError
from ...module_utils.names import UNREADY_TAINTS
from ...module_utils.power.errors import NoAnswer
from ...module_utils.power.lan import accepts_connections, source_towards
from ...module_utils.power.marks import clear_shut_down, is_shut_down
from ..fleet import Host
from ..site import Settings
from .connections import run_python
from .settings import NO_WAY_TO_WAKE, describe_power, host_settings, parse_macs, wake_macs
from .target import HostAction

_REPEAT_SECONDS = 3
_MOST_PEERS = 8
_WAITS = {"ssh": "ssh", "ready": "ready", "none": "none", "true": "ssh", "yes": "ssh", "false": "none", "no": "none"}
_PACKET_OPTIONS = ("mac", "broadcast", "port", "source", "secure_on")


class Wake(HostAction):
    argument_spec: ClassVar[dict[str, dict[str, Any]]] = {
        # Raw, so that a number from YAML is seen as one.
        "mac": {"type": "raw"},
        "broadcast": {"type": "str"},
        "port": {"type": "int"},
        "source": {"type": "str"},
        "secure_on": {"type": "raw"},
        "via": {"type": "str"},
        "wait": {"type": "raw", "default": "ssh"},
        "timeout": {"type": "int", "default": 600},
    }

    def execute(self) -> dict[str, Any]:
        wait = _WAITS.get(str(self.arguments["wait"]).lower())
        if wait is None:
            raise MetalwakeError(f"wait must be ssh, ready or none, not {self.arguments['wait']!r}.")
        self._deadline = time.monotonic() + self.arguments["timeout"]
        self._sent: dict[str, Any] = {}
        settings = host_settings(self.host, self.variable)
        given = {name: self.arguments[name] for name in _PACKET_OPTIONS if self.arguments[name] is not None}
        macs = parse_macs(self.arguments["mac"])
        if macs and self._belong_elsewhere(macs, settings):
            return self._wake_stranger({**host_settings(self.host, lambda *ignored: None), **given})
        return self._wake_host({**settings, **given}, wait)

    def _belong_elsewhere(self, macs: list[str], settings: Settings) -> bool:
        if self._host_is_controller():
            return True
        hardware = self.remembered.hardware
        own = {*parse_macs(settings["mac"]), *(nic["mac"] for nic in (hardware["nics"] if hardware else []))}
        return bool(own) and own.isdisjoint(macs)

    def _host_is_controller(self) -> bool:
        # A play may say `connection: local` just because its hosts are off.
        return self.host in ("localhost", "127.0.0.1") or self.variables_of(self.host)("ansible_connection") == "local"

    def _wake_stranger(self, settings: Settings) -> dict[str, Any]:
        """The task's host is only the sender, and nothing tells whether the machine is up."""
        via = self._via() or (None if self._host_is_controller() else self.host)
        power_on = self._power_on(settings, via, address=None)
        if not self.check_mode:
            power_on()
        return {"changed": True, "msg": "Sent a magic packet. Nothing confirms that it arrived.", **self._sent}

    def _wake_host(self, settings: Settings, wait: str) -> dict[str, Any]:
        was_up = self._is_up()
        power_on = None if was_up else self._power_on(settings, self._via(), self.ssh_address[0])
        self.result["changed"] = not was_up
        if not self.check_mode:
            if power_on and wait == "none":
                power_on()
            elif power_on:
                self._repeat_until_up(power_on)
            if wait == "ready":
                self._await_ready(woken=not was_up)
        node = self.remembered.node
        if node is None:
            self._display.warning(f"A cordon that `shutdown` left on {self.host} stays. {self.remembered.problem}")
        elif is_shut_down(node):
            self.result["changed"] = True
            if not self.check_mode:
                edit_node(self.cluster, node["metadata"]["name"], clear_shut_down)
        message = f"{self.host} was already up." if was_up else f"Powered {self.host} on."
        return {"msg": message, "woken": not was_up, **self._sent}

    def _is_up(self) -> bool:
        if self._host_is_controller() or accepts_connections(*self.ssh_address):
            return True
        # A login is slow to fail, so it is tried only where a jump host may be hiding a running machine.
        node = self.remembered.node
        return self._may_be_hidden() and (node is None or is_ready(node)) and self.login_problem() is None

    def _may_be_hidden(self) -> bool:
        return self._is_connected_to_host() and not source_towards(self.ssh_address[0])

    def _is_connected_to_host(self) -> bool:
        return not (self.is_local or self._task.delegate_to)

    def _via(self) -> str | None:
        via = self.arguments["via"] or self._task.delegate_to
        if via and via not in self.task_vars["hostvars"]:
            raise MetalwakeError(f"{via} cannot send the packet: it is not in the inventory.")
        return None if via in ("localhost", "127.0.0.1") else via

    def _power_on(self, settings: Settings, via: str | None, address: str | None) -> Callable[[], None]:
        """Choose the means and the sender, and return what makes one attempt."""
        # Here, where a missing library is reported with its cure.
        from ...module_utils.power.control import Power
        from .senders import Peer, first_on_lan, reachable_from_here

        hardware = self.remembered.hardware if address else None
        config, secrets = describe_power(self.host, settings, hardware, wake_macs(settings, hardware))
        if not config.can_power_on:
            cause = self.remembered.problem and f" {self.remembered.problem}"
            raise MetalwakeError(f"{self.host} cannot be woken: {NO_WAY_TO_WAKE}.{cause}")

        def run(host: str, program: str) -> str:
            return run_python(host, self.variables_of(host), self._task, self._play_context, program)

        targets = config.wake_on_lan
        peer = Peer(via, run, address) if via and targets else None
        local = reachable_from_here(targets, address)
        if targets and address and not (peer or local or self.arguments["via"]):
            peer = first_on_lan((Peer(host, run, address) for host in self._likely_peers(address)), targets)
        if targets:
            self._sent = {"macs": sorted({one.mac for one in targets}), "via": peer.host if peer else "localhost"}
        self._off_lan = bool(targets) and not (peer or local)
        # With no one on its LAN, a router that forwards directed broadcasts is the last hope.
        config.wake_on_lan = [] if peer else local or targets

        def attempt() -> None:
            if peer:
                peer.send(targets, secrets.__getitem__)
            if config.can_power_on:
                Power(config, secrets.__getitem__).power_on()

        return attempt

    def _likely_peers(self, address: str) -> list[str]:
        """Hosts that are not known to be off: the nearest by address first, and of them those that never sleep."""

        def rank(host: Host) -> tuple[int, bool]:
            theirs = str(host.variable("ansible_host", host.name)).split(".")
            return -sum(theirs[:length] == address.split(".")[:length] for length in (1, 2, 3)), host.may_sleep

        def may_be_on(host: Host) -> bool:
            node = self.remembered.fleet.node_of(host)
            return host.name != self.host and (node is None or is_awake(node))

        return [host.name for host in sorted(filter(may_be_on, self.hosts()), key=rank)[:_MOST_PEERS]]

    def _repeat_until_up(self, power_on: Callable[[], None]) -> None:
        """A packet may be lost, and one that arrives while the machine is still going down does nothing."""
        if self._is_connected_to_host():
            self.drop_connection()
        problem: str | None = None
        next_attempt, accepted = 0.0, False
        while True:
            if accepts_connections(*self.ssh_address) or (next_attempt and self._may_be_hidden()):
                # sshd listens before it lets users in.
                problem = self.login_problem() if self._is_connected_to_host() else None
                if problem is None:
                    return
            if time.monotonic() >= next_attempt:
                try:
                    power_on()
                    accepted = True
                except MetalwakeError as error:
                    # Many BMCs refuse a second request while the machine is starting.
                    if not (accepted or isinstance(error, NoAnswer)):
                        raise
                    problem = str(error)
                next_attempt = time.monotonic() + _REPEAT_SECONDS
            if time.monotonic() >= self._deadline:
                raise MetalwakeError(
                    f"{self.host} did not come up in {self.arguments['timeout']} s. {self._hint(problem)}"
                )
            time.sleep(0.25)

    def _hint(self, problem: str | None) -> str:
        if self._off_lan:
            return "Neither the controller nor any awake host is on its LAN: name a host that is, as `via`."
        return problem or "Check its power and cable, and that its firmware has Wake-on-LAN on and ErP off."

    def _await_ready(self, *, woken: bool) -> None:
        """A Node stays Ready for a while after its machine went off, so only a newer report counts."""
        stale_heartbeat = condition(self.remembered.node or {}, "Ready").get("lastHeartbeatTime") if woken else None
        while True:
            if self.remembered.node is None:
                del self.remembered
            name, problem = self.node_name, self.remembered.problem
            try:
                node = self.cluster.get(NODE, name) if name else None
            except (ApiError, Unreachable) as error:
                node, problem = None, str(error)
            heartbeat = condition(node or {}, "Ready").get("lastHeartbeatTime")
            open_to_pods = node and is_ready(node) and not any(one["key"] in UNREADY_TAINTS for one in taints(node))
            if open_to_pods and (stale_heartbeat is None or heartbeat != stale_heartbeat):
                return
            if time.monotonic() >= self._deadline:
                problem = problem or "Look at the kubelet's log on it."
                raise MetalwakeError(f"{self.host} is up, but its Node is not Ready. {problem}")
            time.sleep(0.5)
