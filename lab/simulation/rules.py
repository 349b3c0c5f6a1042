"""What must always hold, judged by the simulated machines themselves and by what the cluster says of them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime

from ansible_collections.metalwake.k8s.plugins.module_utils import names
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.record import Phase, PowerState, Record
from ansible_collections.metalwake.k8s.plugins.module_utils.repair.config import RepairConsent, RepairLimits
from lab.simulation.box import Box

# The time between probes of a sleeper, with room for the service's turns that the simulation skips.
NOTICE_SECONDS = 150


class RuleBroken(AssertionError):
    pass


def require(holds: object, box: Box, rule: str) -> None:
    if not holds:
        raise RuleBroken(f"{box.name}: {rule}")


def reserved_until(box: Box, kind: str = "") -> float:
    """The last end among its reservations of that kind. A length of time has no end until the service gives it one."""
    texts = [text.split() for key, text in box.annotations.items() if key.startswith(names.RESERVATION_PREFIX)]
    ends = (words[0] for words in texts if not kind or kind in words)
    return max((datetime.fromisoformat(end).timestamp() if "T" in end else math.inf for end in ends), default=0)


class Rules:
    def __init__(self) -> None:
        self.kept_off: set[Box] = set()
        """Shut down by hand, and not woken by hand since."""
        self.is_needed: Callable[[], bool] = lambda: True
        self.consents: dict[Box, RepairConsent | None] = {}
        self.limits = RepairLimits()
        self.repaired_boots: dict[Box, dict[int, float]] = defaultdict(dict)
        """The boots that repair has ended and when, since the attempts were last given back."""
        self.broken_in_a_job = ""
        self._unnoticed: dict[Box, float] = defaultdict(float)

    def before_power_off(self, box: Box, by: str, *, cut: bool) -> None:
        self._before_stop(box, by, "powered off", cut=cut)

    def before_reboot(self, box: Box, by: str) -> None:
        self._before_stop(box, by, "rebooted", cut=False)

    def _before_stop(self, box: Box, by: str, stopped: str, *, cut: bool) -> None:
        try:
            require(not box.has_work, box, f"{stopped} with undrained work")
            require(not box.open_to_pods, box, f"{stopped} while open to pods")
            require(names.KEEP_AWAKE_ANNOTATION not in box.annotations, box, f"{stopped} under a hold")
            require(not reserved_until(box) > box.clock(), box, f"{stopped} while it is reserved")
            require(not cut or self._consent(box).cut_power, box, "its power was cut without consent")
            if by == "repair":
                self._count_repair(box)
        except RuleBroken as error:
            self.broken_in_a_job = str(error)
            raise

    def _consent(self, box: Box) -> RepairConsent:
        return self.consents.get(box) or RepairConsent()

    def _count_repair(self, box: Box) -> None:
        require(self.consents.get(box) is not None, box, "repaired without consent")
        require(box not in self.kept_off, box, "repaired after a shutdown by hand")
        now, boots = box.clock(), self.repaired_boots[box]
        boots[box.boots] = now
        # An attempt is counted before the drain, and so leaves the window that much earlier.
        recent = sum(now - at < self.limits.window - NOTICE_SECONDS for at in boots.values())
        require(recent <= self.limits.attempts, box, "restarted more often than the attempts allow")

    def before_boot(self, box: Box, by: str) -> None:
        require(box not in self.kept_off, box, "a shutdown by hand was undone")
        require(by != "service" or self.is_needed(), box, "woken without need")

    def after_shutdown(self, box: Box, began: float) -> None:
        # Its button was pressed so late that nothing could show it to the module.
        shows = box.has_bmc or (box.on_the_network and (box.ready or not box.firewalled))
        unseen = box.switched_by == "outside" and (box.switched_at >= began or not shows)
        require(not box.on or unseen, box, "`shutdown` said that it is off")
        self.kept_off.add(box)

    def at_every_moment(self, box: Box, stored: Record | None, watched_seconds: float) -> None:
        """`watched_seconds` have passed, since the last call, in which the service could look and write."""
        called_off = stored is not None and (stored.phase is Phase.ASLEEP or stored.power.state is PowerState.OFF)
        if called_off and box.on:
            # Someone pressed its button after we saw it off. We cannot know before it shows, but then we must.
            require(box.switched_by == "outside", box, "called off, and it is on")
            self._unnoticed[box] += watched_seconds if box.has_bmc or box.on_the_network else 0
            require(self._unnoticed[box] <= NOTICE_SECONDS, box, "still called off, long after it was switched on")
        else:
            self._unnoticed[box] = 0
        if box.tainted(names.OUT_OF_SERVICE_TAINT):
            require(self._consent(box).out_of_service_taint, box, "out of service without consent")
            require(box.has_bmc, box, "out of service on the word of no BMC")
            require(not box.on or box.switched_by == "outside", box, "switched on while it is out of service")
        if box.off_at is not None or box.reboot_at is not None or (not box.on and box.switched_by == "us"):
            require(not box.open_to_pods, box, "open to pods after we powered it off")
