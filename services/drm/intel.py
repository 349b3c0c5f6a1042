"""Intel's GPUs, with either driver. The integrated ones have no hwmon, and so no temperature, power or energy.

Only an ioctl tells the size of a card's memory. That takes an open device, which needs privileges and wakes the card.
"""

from __future__ import annotations

from dataclasses import replace

from ..gpus.readings import Gpu
from .card import Card, millionths

_CLASSES = {"rcs": "render", "bcs": "copy", "vcs": "video", "vecs": "video_enhance", "ccs": "compute"}


class _Intel(Card):
    vendor, maker = "intel", "Intel"

    def _with(self, gpu: Gpu, megahertz: int | None, idle_ms: int | None) -> Gpu:
        # Channel 1 is the whole card. Where that is missing, channel 2 is the GPU's package.
        limits = (f"{self.hwmon}/{name}" for name in ("power1_max", "power1_cap", "power2_max", "power2_cap"))
        energies = (f"{self.hwmon}/energy{channel}_input" for channel in (1, 2))
        return replace(
            gpu,
            power_limit_watts=millionths(next(filter(None, map(self.files.number, limits)), None)),
            energy_joules=millionths(self._energy(*energies)),
            graphics_clock_mhz=megahertz,
            idle_seconds=None if idle_ms is None else idle_ms / 1000,
        )

    def _energy(self, card: str, package: str) -> int | None:
        """Always from the same channel, or a failed read would make the counter jump.

        Some B580 boards have the card's channel, and it stays at 0.
        """
        return self.files.number(card if self.files.constant(card) else package) or None


class I915(_Intel):
    telltales = ("gt_act_freq_mhz", "gt_cur_freq_mhz", "gt/gt0", "power/rc6_residency_ms")
    autosuspend_ms = 10000
    sensors = {"temp1": "gpu"}  # noqa: RUF012
    engine_names = {"video-enhance": "video_enhance"}  # noqa: RUF012

    def read_sensors(self) -> Gpu:
        number, card = self.files.number, self.location.card or self.device
        return self._with(
            super().read_sensors(),
            number(f"{card}/gt_act_freq_mhz", f"{card}/gt/gt0/rps_act_freq_mhz"),
            number(f"{card}/power/rc6_residency_ms", f"{card}/gt/gt0/rc6_residency_ms"),
        )

    def engines(self) -> tuple[str, ...]:
        classes = {
            name.rstrip("0123456789") for name in self.files.names(f"{self.location.card or self.device}/engine")
        }
        return tuple(ours for theirs, ours in _CLASSES.items() if theirs in classes)


class Xe(_Intel):
    telltales = ("tile0",)
    autosuspend_ms = 1000
    sensors = {"temp2": "gpu", "temp3": "memory"}  # noqa: RUF012
    engine_names = _CLASSES
    fdinfo_wakes = True

    def read_sensors(self) -> Gpu:
        number, first = self.files.number, f"{self.device}/tile0/gt0"
        return self._with(
            super().read_sensors(), number(f"{first}/freq0/act_freq"), number(f"{first}/gtidle/idle_residency_ms")
        )

    def engines(self) -> tuple[str, ...]:
        tile = f"{self.device}/tile0"
        classes = {name for gt in self.files.names(tile) for name in self.files.names(f"{tile}/{gt}/engines")}
        return tuple(ours for theirs, ours in _CLASSES.items() if theirs in classes)
