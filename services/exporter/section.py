"""One back end's share of the page. It is written once a collection, so a scrape never sees half of one."""

from __future__ import annotations

import threading
from typing import NamedTuple

from ..gpus.readings import DriverState, Snapshot, XidEvent
from .allocations import Allocation, read_allocations
from .exposition import Exposition, Part, labels
from .gpu_metrics import add_allocations, add_gpu, add_pods, add_processes, family
from .options import ExporterOptions
from .processes import Host, User

_SUCCESS = family("exporter_collection_success", "Whether this page holds fresh readings of this back end.")
_STATE = family("exporter_driver_state", "1 for the state in which the last collection found the driver.")
_DURATION = family("exporter_collection_duration_seconds", "How long the last collection took.")
_AGE = family("exporter_collection_age_seconds", "Time since the last collection that succeeded.")
_ATTRIBUTION = family("exporter_attribution_success", "Whether the kubelet told who holds each GPU.")
_OMITTED = family("exporter_omitted_processes", "Processes left without series by --max-processes.")


class Collection(NamedTuple):
    snapshot: Snapshot
    host: Host
    users: list[User]
    allocations: list[Allocation] | None


class _Parts(NamedTuple):
    fresh: Part
    stale: Part
    fresh_until: float


class Section:
    """One thread feeds it and any number read it. They share only values that are replaced in one step.

    A back end that has metrics of its own extends the `add_` methods.
    """

    def __init__(self, backend: str, options: ExporterOptions) -> None:
        self.options = options
        self.driver = DriverState.STARTING
        self.succeeded_at: float | None = None
        self.started = threading.Event()
        self.events: Part = {}
        self._backend = labels(backend=backend)
        self.update(Snapshot(DriverState.STARTING))

    def part(self, now: float) -> Part:
        parts = self._parts
        return parts.fresh if now <= parts.fresh_until else parts.stale

    def update(self, snapshot: Snapshot) -> None:
        options, succeeded = self.options, snapshot.driver is DriverState.OK
        fresh, stale = Exposition(options.hostname), Exposition(options.hostname)
        self.add_status(fresh, snapshot, success=succeeded)
        self.add_status(stale, snapshot, success=False)
        if succeeded:
            host = Host(options.root)
            allocations = read_allocations(options.allocations_file) if options.allocations_file else None
            self.add_readings(fresh, Collection(snapshot, host, host.users(snapshot.gpus), allocations))
            self.succeeded_at = snapshot.taken_at
        self._parts = _Parts(fresh.part(), stale.part(), snapshot.taken_at + options.freshness)
        self.driver = snapshot.driver
        if snapshot.driver is not DriverState.STARTING:
            self.started.set()

    def count_event(self, event: XidEvent) -> None:
        """Only a back end with metrics of its own has events."""

    def add_age(self, page: Exposition, seconds: float) -> None:
        page.add(_AGE, seconds, self._backend)

    def add_status(self, page: Exposition, snapshot: Snapshot, *, success: bool) -> None:
        page.add(_SUCCESS, success, self._backend)
        for state in DriverState:
            page.add(_STATE, state is snapshot.driver, self._backend, state=state)

    def add_readings(self, page: Exposition, collection: Collection) -> None:
        (snapshot, host, users, allocations), limit = collection, self.options.max_processes
        page.add(_DURATION, snapshot.duration, self._backend)
        for gpu in snapshot.gpus:
            add_gpu(page, gpu, snapshot.driver_version)
        page.add(_OMITTED, len(users[limit:]), self._backend)
        add_processes(page, users[:limit], host)
        add_pods(page, users)
        if self.options.allocations_file:
            page.add(_ATTRIBUTION, allocations is not None, self._backend)
            add_allocations(page, snapshot.gpus, allocations or ())
