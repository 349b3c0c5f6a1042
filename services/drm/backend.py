"""The back end for GPUs whose drivers report everything in sysfs and /proc. It loads no library and opens no device."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

from ..gpus.readings import DriverState, Gpu, GpuState, Snapshot
from .amdgpu import Amdgpu
from .card import Card
from .clients import by_card
from .deadline import Deadlines
from .descriptors import Scan
from .intel import I915, Xe
from .location import Location, locate, outline
from .usage import Use
from .watch import Watch

DRIVERS: dict[str, type[Card]] = {"amdgpu": Amdgpu, "i915": I915, "xe": Xe}
VENDORS = tuple(sorted({card.vendor for card in DRIVERS.values()}))
_FIRST_WINDOW = 0.25


def find_cards(root: Path) -> list[Location]:
    return locate(root.resolve(), {driver: card.telltales for driver, card in DRIVERS.items()})


class DrmBackend:
    """`root` holds sys/ and proc/. `timeout` is how long reading one card may take. `scan` finds the processes."""

    def __init__(
        self,
        interval: float,
        timeout: float,
        root: Path = Path("/"),
        vendors: Collection[str] = VENDORS,
        scan: Callable[[Collection[str]], Scan] | None = None,
    ) -> None:
        self._scan = scan
        self.interval = interval
        self._root = root.resolve()
        self._vendors = vendors
        self._deadlines = Deadlines(timeout)
        self._watches: dict[str, Watch] = {}
        self._outline: list[object] = []
        self._found: list[Location] = []
        self._unwatched: list[Location] = []
        self._due = 0.0

    def poll(self, wait: float) -> Snapshot | None:
        now = time.monotonic()
        if now < self._due:
            time.sleep(min(wait, self._due - now))
            return None
        if self._scan and not self._due:
            # Utilization takes two readings, and the first page should have it.
            self.collect(now)
            time.sleep(min(self.interval, _FIRST_WINDOW))
            now = time.monotonic()
        self._due = now + self.interval
        return self.collect(now)

    def release(self) -> bool:
        self._due = 0.0
        self._watches.clear()
        return not self._deadlines.any_stuck()

    def collect(self, now: float) -> Snapshot:
        started = time.monotonic()
        present = self._find()
        watches = [watch for address, watch in self._watches.items() if address in present]
        for watch in watches:
            watch.look(now)
        uses = self._uses(watches, now)
        gpus = tuple(
            self._read(watch, now, uses.get(watch))
            if address in present
            else Gpu(watch.card.identity, GpuState.MISSING)
            for address, watch in self._watches.items()
        )
        return Snapshot(DriverState.OK, gpus=gpus, duration=time.monotonic() - started)

    def _read(self, watch: Watch, now: float, use: Use | None) -> Gpu:
        gpu = self._deadlines.run(watch.card.location.address, partial(watch.read, now, use))
        return gpu or Gpu(watch.card.identity, GpuState.STUCK)

    def _uses(self, watches: list[Watch], now: float) -> dict[Watch, Use]:
        if not self._scan or not watches:
            return {}
        spared = [*self._unwatched, *(watch.card.location for watch in watches if watch.spares_fdinfo)]
        leave_alone = [node for location in spared for node in location.nodes]
        found = self._deadlines.run("processes", partial(self._scan, leave_alone)) or Scan([], complete=False)
        opened = by_card(found.descriptors, [watch.card for watch in watches], str(self._root / "proc"))
        return {watch: watch.use(opened[watch.card], now, complete=found.complete) for watch in watches}

    def _find(self) -> set[str]:
        # Taken first, so that a change during the search shows next time.
        if (current := outline(self._root, DRIVERS, self._found)) != self._outline:
            self._outline, self._found = current, find_cards(self._root)
        found = self._found
        self._unwatched = [location for location in found if DRIVERS[location.driver].vendor not in self._vendors]
        locations = [location for location in found if location not in self._unwatched]
        for location in locations:
            known = self._watches.get(location.address)
            if not known or known.card.location != location:
                index = known.card.identity.index if known else len(self._watches)
                self._watches[location.address] = Watch(DRIVERS[location.driver](location, index))
        return {location.address for location in locations}
