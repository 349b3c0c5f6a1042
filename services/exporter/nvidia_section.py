"""The `nvidia_*` metrics, which NVIDIA's GPUs have besides those of every vendor."""

from __future__ import annotations

import platform
from collections import Counter
from contextlib import suppress

from ..gpus.readings import DriverState, GpuIdentity, Snapshot, XidEvent
from ..nvml.backend import count_bound_gpus
from .exposition import Exposition, Family, labels
from .nvidia_metrics import add_gpu, gpu_labels
from .options import ExporterOptions
from .section import Collection, Section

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
_MEMORY = Family("nvidia_gpu_process_memory_bytes", "GPU memory that a process holds.")
_OMITTED = Family("nvidia_gpu_exporter_omitted_processes", "Processes left without series by --max-processes.")
_LATER_MEMORY = Family("nvidia_gpu_process_gpu_memory_bytes", f"The same as {_MEMORY.name}.")
_LATER_CPU = Family("nvidia_gpu_process_cpu_percent", "CPU time of a process as a share of its age, as in ps.")
_LATER_RAM = Family("nvidia_gpu_process_memory_percent", "Share of the machine's RAM that a process holds.")


def _system_labels() -> str:
    release: dict[str, str] = {}
    with suppress(OSError, ValueError):
        release = platform.freedesktop_os_release()
    return labels(
        boot_image_version=release.get("IMAGE_VERSION") or release.get("BUILD_ID") or "unknown",
        os_version=release.get("PRETTY_NAME", "unknown"),
        kernel_version=platform.release(),
    )


class NvidiaSection(Section):
    def __init__(self, options: ExporterOptions) -> None:
        self._system = _system_labels()
        self._gpus_seen = self._expected = 0
        self._xid_counts: Counter[tuple[GpuIdentity, int]] = Counter()
        self._xid_times: dict[tuple[GpuIdentity, int], float] = {}
        super().__init__("nvidia", options)

    def update(self, snapshot: Snapshot) -> None:
        if snapshot.driver in (DriverState.OK, DriverState.PAUSED):
            self._gpus_seen = len(snapshot.gpus)
        self._expected = max(self._gpus_seen, count_bound_gpus(self.options.root))
        super().update(snapshot)

    def count_event(self, event: XidEvent) -> None:
        self._xid_counts[event.gpu, event.code] += 1
        self._xid_times[event.gpu, event.code] = event.seen_at
        page = Exposition(self.options.hostname)
        for (gpu, code), count in self._xid_counts.items():
            page.add(_XIDS, count, gpu_labels(gpu), xid=str(code))
            page.add(_XID_TIME, self._xid_times[gpu, code], gpu_labels(gpu), xid=str(code))
        self.events = page.part()

    def add_age(self, page: Exposition, seconds: float) -> None:
        super().add_age(page, seconds)
        page.add(_AGE, seconds)

    def add_status(self, page: Exposition, snapshot: Snapshot, *, success: bool) -> None:
        super().add_status(page, snapshot, success=success)
        page.add(_SYSTEM, 1, self._system)
        page.add(_SUCCESS, success)
        page.add(_EXPECTED, self._expected)
        for state in DriverState:
            page.add(_STATE, state is snapshot.driver, state=state)

    def add_readings(self, page: Exposition, collection: Collection) -> None:
        super().add_readings(page, collection)
        snapshot = collection.snapshot
        page.add(_DURATION, snapshot.duration)
        for gpu in snapshot.gpus:
            add_gpu(page, gpu, snapshot.driver_version, later_names=self.options.later_names)
        self._add_processes(page, collection)
        if self.options.allocations_file:
            _add_allocations(page, collection)

    def _add_processes(self, page: Exposition, collection: Collection) -> None:
        host, limit = collection.host, self.options.max_processes
        page.add(_OMITTED, len(collection.users[limit:]))
        for gpu, process, _container in collection.users[:limit]:
            own = gpu_labels(gpu.identity) + host.labels(process.pid)
            page.add(_MEMORY, process.memory_bytes, own)
            if self.options.later_names:
                own += labels(process_name=host.command(process.pid))
                cpu_percent, memory_percent = host.cpu_and_memory_percent(process.pid)
                page.add(_LATER_MEMORY, process.memory_bytes, own)
                page.add(_LATER_CPU, cpu_percent, own)
                page.add(_LATER_RAM, memory_percent, own)


def _add_allocations(page: Exposition, collection: Collection) -> None:
    page.add(_ATTRIBUTION, collection.allocations is not None)
    devices = {gpu.identity.uuid: gpu_labels(gpu.identity) for gpu in collection.snapshot.gpus}
    for gpu in collection.snapshot.gpus:
        devices |= {mig.uuid: gpu_labels(gpu.identity) + labels(mig_uuid=mig.uuid) for mig in gpu.mig_devices}
    for held in collection.allocations or ():
        if own := devices.get(held.device):
            holder = {"namespace": held.namespace, "pod": held.pod, "container": held.container}
            page.add(_ALLOCATION, 1, own, resource=held.resource, **holder)
