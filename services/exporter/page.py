"""The body of /metrics. It is written once a collection, so a scrape only copies bytes and never sees half of one."""

from __future__ import annotations

import platform
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..gpus.readings import DriverState, Gpu, GpuIdentity, Snapshot, XidEvent
from ..nvml.backend import count_bound_gpus
from .allocations import read_allocations
from .exposition import Exposition, Family, gpu_labels, printable
from .gpu_metrics import add_gpu
from .options import ExporterOptions
from .processes import add_processes

_SYSTEM = Family("nvidia_system_image_info", "The machine's operating system. Always 1.")
_ALLOCATION = Family("nvidia_gpu_allocation", "A container that holds the GPU, or one of its MIG devices. Always 1.")
_XIDS = Family("nvidia_gpu_xid_errors_total", "XID events since the exporter started.")
_XID_TIME = Family("nvidia_gpu_xid_last_timestamp_seconds", "When this XID was last seen.")
_SUCCESS = Family("nvidia_gpu_exporter_collection_success", "Whether this page holds fresh readings.")
_STATE = Family("nvidia_gpu_exporter_driver_state", "1 for the state in which the last collection found the driver.")
_DURATION = Family("nvidia_gpu_exporter_collection_duration_seconds", "How long the last collection took.")
_AGE = Family("nvidia_gpu_exporter_collection_age_seconds", "Time since the last collection that succeeded.")
_EXPECTED = Family("nvidia_gpu_exporter_expected_gpus", "GPUs bound to the driver, or seen earlier if those are more.")
_ATTRIBUTION = Family("nvidia_gpu_exporter_attribution_success", "Whether the kubelet told who holds each GPU.")


@dataclass(frozen=True)
class _Bodies:
    fresh: bytes
    stale: bytes
    fresh_until: float


def _system_labels() -> dict[str, str]:
    release: dict[str, str] = {}
    with suppress(OSError, ValueError):
        release = platform.freedesktop_os_release()
    return {
        "boot_image_version": printable(release.get("IMAGE_VERSION") or release.get("BUILD_ID") or "unknown"),
        "os_version": printable(release.get("PRETTY_NAME", "unknown")),
        "kernel_version": platform.release(),
    }


class Page:
    """One thread feeds it and any number read it. They share only immutable values, each replaced in one step."""

    def __init__(self, options: ExporterOptions) -> None:
        self._options = options
        self._system = _system_labels()
        self._gpus_seen = 0
        self._xid_counts: Counter[tuple[GpuIdentity, int]] = Counter()
        self._xid_times: dict[tuple[GpuIdentity, int], float] = {}
        self._xid_text = b""
        self._succeeded_at: float | None = None
        self._bodies = _Bodies(b"", b"", 0)
        age = self._new()
        age.add(_AGE, 0)
        self._age_without_value = age.text().removesuffix(b"0.0\n")
        self.update(Snapshot(DriverState.STARTING))

    @property
    def ever_succeeded(self) -> bool:
        return self._succeeded_at is not None

    def text(self, now: float | None = None) -> bytes:
        bodies, succeeded_at = self._bodies, self._succeeded_at
        now = now or time.monotonic()
        age = b"" if succeeded_at is None else b"%s%.3f\n" % (self._age_without_value, now - succeeded_at)
        return b"".join((bodies.fresh if now <= bodies.fresh_until else bodies.stale, self._xid_text, age))

    def update(self, snapshot: Snapshot) -> None:
        succeeded = snapshot.driver is DriverState.OK
        if succeeded or snapshot.driver is DriverState.PAUSED:
            self._gpus_seen = len(snapshot.gpus)
        expected = max(self._gpus_seen, count_bound_gpus())
        fresh = self._status(snapshot.driver, expected, success=succeeded)
        if succeeded:
            self._add_readings(fresh, snapshot)
            self._succeeded_at = snapshot.taken_at
        stale = self._status(snapshot.driver, expected, success=False)
        self._bodies = _Bodies(fresh.text(), stale.text(), snapshot.taken_at + self._options.freshness)
        self.driver = snapshot.driver

    def count_xid(self, event: XidEvent) -> None:
        self._xid_counts[event.gpu, event.code] += 1
        self._xid_times[event.gpu, event.code] = event.seen_at
        page = self._new()
        for (gpu, code), count in self._xid_counts.items():
            page.add(_XIDS, count, gpu_labels(gpu), xid=str(code))
            page.add(_XID_TIME, self._xid_times[gpu, code], gpu_labels(gpu), xid=str(code))
        self._xid_text = page.text()

    def _new(self) -> Exposition:
        return Exposition(self._options.hostname)

    def _status(self, driver: DriverState, expected: int, *, success: bool) -> Exposition:
        page = self._new()
        page.add(_SYSTEM, 1, self._system)
        page.add(_SUCCESS, success)
        page.add(_EXPECTED, expected)
        for state in DriverState:
            page.add(_STATE, state is driver, state=state)
        return page

    def _add_readings(self, page: Exposition, snapshot: Snapshot) -> None:
        options = self._options
        page.add(_DURATION, snapshot.duration)
        for gpu in snapshot.gpus:
            add_gpu(page, gpu, snapshot.driver_version, later_names=options.later_names)
        add_processes(page, snapshot.gpus, options.max_processes, later_names=options.later_names)
        if options.allocations_file:
            _add_allocations(page, snapshot.gpus, options.allocations_file)


def _add_allocations(page: Exposition, gpus: Sequence[Gpu], path: Path) -> None:
    allocations = read_allocations(path)
    page.add(_ATTRIBUTION, allocations is not None)
    devices = {gpu.identity.uuid: gpu_labels(gpu.identity) for gpu in gpus}
    for gpu in gpus:
        devices |= {mig.uuid: {**gpu_labels(gpu.identity), "mig_uuid": mig.uuid} for mig in gpu.mig_devices}
    for held in allocations or ():
        if labels := devices.get(held.device_uuid):
            holder = {"namespace": held.namespace, "pod": held.pod, "container": held.container}
            page.add(_ALLOCATION, 1, labels, resource=held.resource, **holder)
