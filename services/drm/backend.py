"""The back end for GPUs whose drivers tell all in sysfs and /proc. It loads no library and opens no device."""

from __future__ import annotations

import time
from collections.abc import Collection
from functools import partial
from pathlib import Path

from ..gpus.readings import DriverState, Gpu, GpuState, Snapshot
from .amdgpu import Amdgpu
from .card import Card
from .deadline import Deadlines
from .intel import I915, Xe
from .location import Location, locate
from .watch import Watch

DRIVERS: dict[str, type[Card]] = {"amdgpu": Amdgpu, "i915": I915, "xe": Xe}
VENDORS = tuple(sorted({card.vendor for card in DRIVERS.values()}))


def find_cards(root: Path, vendors: Collection[str] = VENDORS) -> list[Location]:
    found = locate(root.resolve(), {driver: card.telltales for driver, card in DRIVERS.items()})
    return [location for location in found if DRIVERS[location.driver].vendor in vendors]


class DrmBackend:
    """`root` holds sys/ and proc/. `timeout` is how long reading one card may take."""

    def __init__(
        self, interval: float, timeout: float, root: Path = Path("/"), vendors: Collection[str] = VENDORS
    ) -> None:
        self.interval = interval
        self._root = root.resolve()
        self._vendors = vendors
        self._deadlines = Deadlines(timeout)
        self._watches: dict[str, Watch] = {}
        self._due = 0.0

    def poll(self, wait: float) -> Snapshot | None:
        now = time.monotonic()
        if now < self._due:
            time.sleep(min(wait, self._due - now))
            return None
        self._due = now + self.interval
        return self.collect(now)

    def release(self) -> bool:
        self._due = 0.0
        self._watches.clear()
        return not self._deadlines.any_stuck()

    def collect(self, now: float) -> Snapshot:
        started = time.monotonic()
        present = self._find()
        gpus = []
        for address, watch in self._watches.items():
            if address not in present:
                gpus.append(Gpu(watch.card.identity, GpuState.MISSING))
                continue
            watch.look(now)
            gpu = self._deadlines.run(address, partial(watch.read, now))
            gpus.append(gpu or Gpu(watch.card.identity, GpuState.STUCK))
        return Snapshot(DriverState.OK, gpus=tuple(gpus), duration=time.monotonic() - started)

    def _find(self) -> set[str]:
        locations = find_cards(self._root, self._vendors)
        for location in locations:
            known = self._watches.get(location.address)
            if not known or known.card.location != location:
                index = known.card.identity.index if known else len(self._watches)
                self._watches[location.address] = Watch(DRIVERS[location.driver](location, index))
        return {location.address for location in locations}
