"""Reads one card over time, so that it is neither woken nor kept awake."""

from __future__ import annotations

from dataclasses import replace

from ..gpus.readings import Gpu, GpuState
from .card import Card
from .usage import Opened, Usage, Use

_MARGIN_SECONDS = 2
_ASLEEP = ("suspended", "suspending", "resuming")


class Watch:
    def __init__(self, card: Card) -> None:
        self.card = card
        self.suspended: bool | None = None
        self.may_touch = True
        self._sensors: Gpu | None = None
        self._read_at = 0.0
        self._busy = False
        self._status = ""
        self._usage = Usage(card)

    def look(self, now: float) -> None:
        """Decide whether this collection may read the card, without touching it.

        Each read restarts the autosuspend timer, so an idle card is left alone for more than twice its delay. Twice,
        because the exporter and the health daemon both read it: wherever the other's read falls, one gap is long
        enough.
        """
        self._status = self.card.runtime_status()
        self.suspended = self._status in _ASLEEP if self._status else None
        if self.suspended:
            self.may_touch, self._sensors, self._busy = False, None, False
        elif self._busy or self._sensors is None or (delay := self.card.autosuspend_seconds()) is None:
            self.may_touch = True
        else:
            self.may_touch = now - self._read_at >= 2 * delay + _MARGIN_SECONDS

    @property
    def spares_fdinfo(self) -> bool:
        return self.card.fdinfo_wakes and not self.may_touch

    def use(self, opened: list[Opened], now: float, *, complete: bool) -> Use:
        if not self.spares_fdinfo or not (opened or complete):
            return self._usage.measure(opened, now, complete=complete)
        return self._usage.asleep(pid for pid, _client in opened) if self.suspended else self._usage.last

    def read(self, now: float, use: Use | None) -> Gpu:
        in_use = bool(use and use.busy)
        # The card may have gone to sleep while the processes were read.
        touch = (self.may_touch or in_use) and not self.suspended and self.card.runtime_status() not in _ASLEEP
        if touch:
            # Rates take two readings, so the first one cannot tell that the card is idle.
            is_first = self._sensors is None and use is not None
            self._sensors, self._read_at = self._with_power(self.card.read_sensors(), now), now
            self._busy = is_first or in_use or bool(self._sensors.utilization)
        gpu = self._sensors or Gpu(self.card.identity, utilization=0 if self.suspended else None)
        # The kernel failed to suspend or resume it. After a failed suspend it may still work.
        if self._status == "error" and gpu.temperature is None and gpu.graphics_clock_mhz is None:
            gpu = replace(gpu, state=GpuState.UNREADABLE)
        gpu = self.card.add_counts(replace(gpu, suspended=self.suspended, aliases=self.card.aliases()))
        return self.card.add_processes(use.added_to(gpu), may_touch=touch) if use else gpu

    def _with_power(self, gpu: Gpu, now: float) -> Gpu:
        before = self._sensors.energy_joules if self._sensors else None
        # Every card draws some power, so an energy counter that stands still gives no reading.
        if gpu.power_watts is not None or before is None or gpu.energy_joules is None or gpu.energy_joules <= before:
            return gpu
        return replace(gpu, power_watts=(gpu.energy_joules - before) / (now - self._read_at))
