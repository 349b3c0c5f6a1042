"""Runs the checks over time: a complaint must last before it is stored as a fault, and its end must last too."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass

from ..gpus.readings import Gpu, GpuIdentity
from .checks import CHECKS, FINE, WINDOW_SECONDS, Check, Limits, Reading
from .kernel_log import address_key, pci_slot
from .latches import Latch, Latches


def gpu_key(identity: GpuIdentity) -> str:
    """The PCI slot, which is all that an XID knows a GPU by."""
    if not identity.pci_address:
        return f"#{identity.index}"
    return pci_slot(identity.pci_address) if identity.driver == "nvidia" else address_key(identity.pci_address)


def gpu_title(identity: GpuIdentity) -> str:
    return " ".join(filter(None, ("GPU", gpu_key(identity), identity.uuid and f"({identity.uuid})")))


@dataclass
class _Streak:
    """For how long a check has been giving the same kind of answer."""

    complaining: bool
    since: float
    last: float
    cycles: int = 1


class Examiner:
    def __init__(self, latches: Latches, notify: Callable[[str, str], None]) -> None:
        self._latches = latches
        self._notify = notify
        self._history: defaultdict[str, deque[tuple[float, Gpu]]] = defaultdict(deque)
        self._streaks: dict[tuple[str, str], _Streak] = {}

    def forget(self) -> None:
        """After a gap in the readings, nothing can be said to have lasted."""
        self._history.clear()
        self._streaks.clear()

    def examine(self, gpu: Gpu, now: float, limits: Limits, *, needed: bool) -> None:
        """The same reading may be examined again with other limits."""
        history = self._history[gpu_key(gpu.identity)]
        history.append((now, gpu))
        while len(history) > 1 and now - history[1][0] >= WINDOW_SECONDS:
            history.popleft()
        reading = Reading(gpu, earlier=history[0][1], elapsed=now - history[0][0], limits=limits)
        for check in CHECKS:
            self._weigh(check, gpu, check.judge(reading), now, needed=needed)

    def _weigh(self, check: Check, gpu: Gpu, complaint: str | None, now: float, *, needed: bool) -> None:
        key = (gpu_key(gpu.identity), check.name)
        if complaint is None:
            self._streaks.pop(key, None)
            return
        complaining = complaint != FINE
        streak = self._streaks.get(key)
        is_new = streak is None or streak.complaining != complaining
        if streak is None or is_new:
            streak = self._streaks[key] = _Streak(complaining, since=now, last=now)
        elif now > streak.last:
            streak.last, streak.cycles = now, streak.cycles + 1
        message = f"{gpu_title(gpu.identity)}: {complaint}"
        if not complaining:
            believed = not check.volatile or gpu.persistent or self._latches.was_paused(*key)
            if believed and now - streak.since >= min(check.for_seconds, WINDOW_SECONDS):
                self._latches.release(*key)
        elif check.condition is None:
            if is_new:
                self._notify("GPUWarning", message)
        elif now - streak.since >= check.for_seconds and streak.cycles >= check.for_cycles:
            self._latches.hold(Latch(*key, check.condition.type, message), needed=needed)
