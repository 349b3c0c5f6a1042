"""Stands in for a simulated machine's BMC, network and guard."""

from __future__ import annotations

from collections.abc import Callable

from ansible_collections.metalwake.k8s.plugins.module_utils.power.config import PowerConfig
from ansible_collections.metalwake.k8s.plugins.module_utils.power.control import PowerControl, PowerReading
from ansible_collections.metalwake.k8s.plugins.module_utils.power.errors import Held, NoAnswer, NotReached, Refused
from ansible_collections.metalwake.k8s.plugins.module_utils.power.holds import Hold
from lab.simulation.box import SHUTDOWN_SECONDS, Box
from lab.simulation.rules import Rules


class BoxControl(PowerControl):
    """The real reading of probes, over a simulated BMC and network."""

    def __init__(self, box: Box, config: PowerConfig, by: str, rules: Rules) -> None:
        super().__init__(config, str)
        self._box, self._by, self._rules = box, by, rules

    def probe(self, network: Callable[[], bool | None] | None = None) -> PowerReading:
        return super().probe(lambda: self._box.on_the_network and not self._box.firewalled)

    def switch_state(self) -> bool | None:
        if self._box.faults.bmc_dead:
            raise NoAnswer("its BMC does not answer")
        return self._box.on

    def holds(self, *, for_power_off: bool = True) -> list[Hold]:
        if not self._box.lets_us_in:
            raise NotReached("no SSH connection")
        return [Hold("login", "someone is logged in")] if self._box.faults.login else []

    def power_on(self) -> None:
        self._box.send_power_on(self._by, lambda: self._rules.before_boot(self._box, self._by))

    def power_off(self, *, force: bool = False, again: bool = False) -> None:
        box = self._box
        if not force and (holds := self.holds()):
            raise Held(holds)
        if box.has_bmc:
            self.switch_state()
        self._rules.before_power_off(box, self._by, cut=force)
        box.power_offs += 1
        if force:
            box.switch(False, "us")
        elif not box.faults.will_not_stop:
            box.off_at = box.clock() + SHUTDOWN_SECONDS

    def reboot(self, boot_id: str) -> None:
        box = self._box
        if holds := self.holds():
            raise Held(holds)
        if boot_id != box.boot_id:
            raise Refused("it has restarted since")
        self._rules.before_reboot(box, self._by)
        box.reboots += 1
        if not box.faults.will_not_stop:
            box.reboot_at = box.clock() + SHUTDOWN_SECONDS
