"""Where the readings come from. Each source has a back end of its own, so that one that hangs hides no other's GPUs."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from ...plugins.module_utils.gpu_health.expectations import Expectations, kind_of, vendor_of
from ...plugins.module_utils.hardware.gpus import is_integrated
from ..drm.backend import VENDORS


class Source(NamedTuple):
    name: str
    vendors: tuple[str, ...]
    driver_cause: str
    """The name of the latch that says that this source fails as a whole."""

    def expected_counts(self, expected: Expectations) -> dict[str, int]:
        return {kind: count for kind, count in expected.counts.items() if vendor_of(kind) in self.vendors}

    def is_needed(self, expected: Expectations) -> bool:
        return any(map(expected.needs, (*self.vendors, *self.expected_counts(expected))))


NVML = Source("NVML", ("nvidia",), "driver")
SYSFS = Source("Sysfs", VENDORS, "sysfs")


class GpuKinds:
    """Tells an integrated GPU from a card, also after its files have gone."""

    def __init__(self, sys: Path) -> None:
        self._devices = sys / "bus/pci/devices"
        self._integrated: set[str] = set()

    def __call__(self, vendor: str, address: str) -> str:
        if address not in self._integrated and is_integrated(self._devices / address, vendor):
            self._integrated.add(address)
        return kind_of(vendor, integrated=address in self._integrated)
