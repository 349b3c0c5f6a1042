"""Runs a back end on a thread of its own, obeys the pause switch and remembers which GPUs there were."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Protocol, Self

from .readings import DriverState, Gpu, GpuIdentity, GpuState, Snapshot, XidEvent

PAUSE_FILE = Path("/run/metalwake/nvml/paused")
_TICK = 0.5

log = logging.getLogger(__name__)


class Backend(Protocol):
    interval: float

    def poll(self, wait: float) -> Snapshot | XidEvent | None:
        """The next news, waiting about this long for it."""

    def release(self) -> bool:
        """Let go of the driver until the next poll. False while a process of ours is stuck in it."""


class Roster:
    """A GPU that has fallen off the bus cannot tell its name, so this keeps it."""

    def __init__(self) -> None:
        self._known: dict[str, GpuIdentity] = {}

    def complete(self, gpus: tuple[Gpu, ...]) -> tuple[Gpu, ...]:
        listed = {gpu.identity.uuid: gpu.identity for gpu in gpus if gpu.identity.uuid}
        silent = {uuid: identity for uuid, identity in self._known.items() if uuid not in listed}
        self._known |= listed
        completed = []
        for gpu in gpus:
            former = next((known for known in silent.values() if known.index == gpu.identity.index), None)
            if former and not gpu.identity.uuid:
                completed.append(replace(gpu, identity=silent.pop(former.uuid)))
            else:
                completed.append(gpu)
        return (*completed, *(Gpu(identity, GpuState.MISSING) for identity in silent.values()))


class Sampler:
    """A context manager. `on_snapshot` is called every interval whatever the driver does, and at once on a change."""

    def __init__(
        self,
        backend: Backend,
        on_snapshot: Callable[[Snapshot], object],
        on_xid: Callable[[XidEvent], object],
        pause_file: Path = PAUSE_FILE,
    ) -> None:
        self._backend = backend
        self._on_snapshot = on_snapshot
        self._on_xid = on_xid
        self._pause_file = pause_file
        self._roster = Roster()
        self._latest = Snapshot(DriverState.STARTING, "The first collection has not ended yet.")
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="sampler", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping.set()
        self._thread.join()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def _run(self) -> None:
        tick = min(_TICK, self._backend.interval)
        self._on_snapshot(self._latest)
        try:
            while not self._stopping.is_set():
                # Unlike Path.exists, this does not raise on a folder that we may not enter.
                news = self._pause(tick) if os.access(self._pause_file, os.F_OK) else self._backend.poll(tick)
                if isinstance(news, XidEvent):
                    self._on_xid(news)
                elif news and self._is_news(news):
                    self._publish(news)
                elif self._latest.driver is not DriverState.OK and self._interval_has_passed():
                    self._publish(replace(self._latest, taken_at=time.monotonic()))
        finally:
            self._backend.release()

    def _pause(self, tick: float) -> Snapshot:
        self._stopping.wait(tick)
        if not self._backend.release():
            return Snapshot(DriverState.HUNG, "Asked to pause, but an earlier call is still stuck in the driver.")
        # Whoever pauses us may take a GPU away on purpose.
        self._roster = Roster()
        return Snapshot(DriverState.PAUSED, f"{self._pause_file} exists.")

    def _is_news(self, snapshot: Snapshot) -> bool:
        repeated = (snapshot.driver, snapshot.detail) == (self._latest.driver, self._latest.detail)
        return snapshot.driver is DriverState.OK or not repeated

    def _interval_has_passed(self) -> bool:
        return time.monotonic() - self._latest.taken_at >= self._backend.interval

    def _publish(self, snapshot: Snapshot) -> None:
        if snapshot.driver is not self._latest.driver:
            level = logging.INFO if snapshot.driver in (DriverState.OK, DriverState.PAUSED) else logging.WARNING
            log.log(level, "Driver state: %s. %s", snapshot.driver, snapshot.detail)
        if snapshot.driver is DriverState.OK:
            snapshot = replace(snapshot, gpus=self._roster.complete(snapshot.gpus))
        self._latest = snapshot
        self._on_snapshot(snapshot)
