"""Switch or reboot one machine with whatever its config names. Every call blocks and returns once the request is made.

A driver's library is imported at its first use: together they would double the autoscaler's memory.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from typing import TYPE_CHECKING

from .config import PowerConfig
from .drivers import wake_on_lan
from .drivers.base import Abilities, Switch
from .drivers.command import CommandSwitch
from .errors import Held, NoAnswer, PowerError, Refused, Unsupported
from .holds import Hold
from .lan import shows_life
from .secrets import Secrets

if TYPE_CHECKING:
    from .drivers.ssh import Guard


class PowerReading(Enum):
    """What a probe found."""

    SWITCH_ON = auto()  # Its BMC or status command says so.
    SWITCH_OFF = auto()
    ANSWERS = auto()  # It answers on the network.
    SILENT = auto()
    NOTHING_TO_ASK = auto()


class PowerControl:
    def __init__(self, config: PowerConfig, secrets: Secrets) -> None:
        self._config = config
        self._secrets = secrets

    def power_on(self) -> None:
        """Try every way there is, and fail only if all do. Nothing confirms a magic packet: repeat until it is up."""
        config = self._config
        ways: list[Callable[[], None]] = [partial(wake_on_lan.send, nic, self._secrets) for nic in config.wake_on_lan]
        switch = self._switch()
        if switch and (config.command is None or config.command.power_on):
            ways.append(switch.power_on)
        if not ways:
            raise Refused("it has no way to be powered on")
        failures = []
        for way in ways:
            try:
                way()
            except PowerError as error:
                failures.append(error)
        if len(failures) == len(ways):
            raise failures[-1]

    def power_off(self, *, force: bool = False, again: bool = False) -> None:
        """Check the host's holds, then ask it to shut down. `force` cuts the power with no check.

        If a BMC will have to wake the machine, the BMC also shuts it down, so a dead BMC cannot leave it off with no
        way back. The guard takes over only if the BMC answers and offers no graceful shutdown.

        `again` says that an earlier request may have arrived.
        """
        config = self._config
        switch, guard = self._switch(), self._guard()
        fallback = guard if config.ssh and config.ssh.powers_off else None
        if force:
            if not (switch and config.can_cut_power):
                raise Refused("cutting its power takes IPMI, Redfish or a command for that, and it has none")
            switch.power_off(force=True)
        elif switch and (config.command is None or config.command.power_off):
            if guard and (holds := guard.holds()):
                raise Held(holds)
            try:
                switch.power_off(force=False, again=again)
            except Unsupported:
                self._require_way_back(switch.abilities())
                if not fallback:
                    raise
                fallback.power_off()
        elif fallback:
            fallback.power_off()
        else:
            raise Refused("it has no way to be powered off")

    def reboot(self, boot_id: str) -> None:
        """Have the guard reboot the machine, if `boot_id` is the running boot and there are no holds."""
        guard = self._guard()
        if not (guard and self._config.can_reboot):
            raise Refused("it has no way to be rebooted")
        guard.reboot(boot_id)

    def holds(self, *, for_power_off: bool = True) -> list[Hold]:
        """The reasons to stay on that only the host knows. This is asked before a drain.

        Without a guard there are no such holds, but also no fallback, so this raises if the BMC cannot shut the machine
        down. Without `for_power_off`, it does not matter whether the machine can be shut down or woken. A guard that
        cannot be reached raises NoAnswer.
        """
        if guard := self._guard():
            return guard.holds(for_power_off=for_power_off)
        if for_power_off and self._config.redfish and not self.check_switch().shuts_down:
            raise Refused("its BMC offers no graceful shutdown. Give it `ssh` too, so that the guard powers it off")
        return []

    def check_switch(self) -> Abilities:
        """Switches nothing. Raises if its BMC or status command fails, or if the machine could not be woken."""
        switch = self._switch()
        abilities = switch.abilities() if switch else Abilities(powers_on=False, shuts_down=False)
        if self._config.redfish:
            self._require_way_back(abilities)
        return abilities

    def probe(self, network: Callable[[], bool | None] | None = None) -> PowerReading:
        """Raises if the state cannot be determined.

        `network`, if given, replaces the probe of the machine's SSH port.
        """
        config = self._config
        network = network or (partial(shows_life, config.ssh.host, config.ssh.port) if config.ssh else None)
        if config.tells_power_state:
            try:
                if (is_on := self.switch_state()) is None:
                    raise NoAnswer("its BMC or status command says neither on nor off")
            except PowerError:
                # Silence would prove nothing here: it may be our own network that is down.
                if network and network():
                    return PowerReading.ANSWERS
                raise
            return PowerReading.SWITCH_ON if is_on else PowerReading.SWITCH_OFF
        if network is None:
            return PowerReading.NOTHING_TO_ASK
        # One silence may be a lost packet.
        alive = network() or network()
        if alive is None:
            raise NoAnswer("no probe can be sent to its address")
        return PowerReading.ANSWERS if alive else PowerReading.SILENT

    def switch_state(self) -> bool | None:
        """What the BMC or the status command says, if there is one."""
        switch = self._switch()
        return switch.is_on() if switch else None

    def _require_way_back(self, abilities: Abilities) -> None:
        config = self._config
        if not (abilities.powers_on or config.wake_on_lan or "wake-on-lan" in config.ignore_holds):
            raise Refused("its BMC offers neither On nor ForceOn. Give it a MAC address too, for Wake-on-LAN")

    def _guard(self) -> Guard | None:
        if self._config.ssh is None:
            return None
        from .drivers.ssh import Guard

        return Guard(self._config.ssh, self._config, self._secrets)

    def _switch(self) -> Switch | None:
        config = self._config
        if config.ipmi:
            from .drivers.ipmi import IpmiSwitch

            return IpmiSwitch(config.ipmi, config.system_uuid, self._secrets)
        if config.redfish:
            from .drivers.redfish import RedfishSwitch

            return RedfishSwitch(config.redfish, config.system_uuid, self._secrets)
        return CommandSwitch(config.command, self._secrets) if config.command else None
