"""Connects the samplers and the kernel log to the monitors, and the monitors to both kinds of detector."""

from __future__ import annotations

import logging
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ...plugins.module_utils.errors import MetalwakeError
from ...plugins.module_utils.gpu_health.expectations import Expectations, count_others, needed, parse_expectations
from ...plugins.module_utils.gpu_health.xids import XidClass
from ...plugins.module_utils.hardware.gpus import find_gpus
from ..drm.backend import DrmBackend
from ..gpus.readings import VERSION_MISMATCH, DriverState, Snapshot, XidEvent
from ..gpus.sampler import Backend, Sampler
from ..nvml.backend import NvmlBackend, count_bound_gpus
from ..stop_signal import StopSignal
from . import kernel_log
from .checks import Limits
from .evidence_log import EvidenceLog
from .external_monitor import ExternalMonitor, serve
from .gpu_monitor import GpuMonitor
from .host_driver import HostDriver, set_fallback
from .latches import Latches
from .monitor import Event, Health, Monitor, Verdict
from .sources import NVML, SYSFS, GpuKinds, Source
from .tun import TunMonitor
from .verdict_files import VerdictFiles, uptime

CLEAR_REQUEST = "clear"

_TICK = 0.25
# The role's detector asks every two seconds.
_FAREWELL_SECONDS = 5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DaemonOptions:
    verdict_dir: Path
    socket: Path | None
    interval: float
    timeout: float
    kernel_log: Path
    pause_file: Path
    expectations: Path | None
    tun_device: Path | None
    host_usr: Path | None
    sys: Path
    nvidia: bool
    limits: Limits
    xid_classes: Mapping[int, XidClass]


def _backends(options: DaemonOptions) -> dict[Source, Backend]:
    backends: dict[Source, Backend] = {}
    if options.nvidia:
        backends[NVML] = NvmlBackend(options.interval, options.timeout, validate_inforom=True)
    backends[SYSFS] = DrmBackend(options.interval, options.timeout, options.sys.parent)
    return backends


class Daemon:
    def __init__(self, options: DaemonOptions) -> None:
        self._options = options
        options.verdict_dir.mkdir(parents=True, exist_ok=True)
        boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        self._backends = _backends(options)
        self._found_at_start = count_others(find_gpus(options.sys.parent))
        self._expected = self._read_expectations()
        self._gpus = GpuMonitor(
            Latches(options.verdict_dir / "latches.json", boot_id),
            self._emit,
            # The sampler is silent while it waits for a driver that may have hung.
            lifetime=3 * options.interval + options.timeout,
            limits=options.limits,
            xid_classes=options.xid_classes,
            sources=list(self._backends),
            expected=self._expected,
            kind_of=GpuKinds(options.sys),
        )
        self._monitors: list[Monitor] = [self._gpus, *([TunMonitor(options.tun_device)] if options.tun_device else [])]
        self._files = VerdictFiles(options.verdict_dir)
        self._evidence = EvidenceLog(list(self._backends))
        self._host = HostDriver(options.host_usr, options.sys) if options.host_usr else None
        self._service = ExternalMonitor("gpu-monitor", self._monitors)
        self._published: tuple[list[Verdict], float] = ([], 0)
        self._had_access = False
        self._needs_new_container = ""

    def run(self, stopping: StopSignal) -> None:
        options = self._options
        threading.Thread(target=self._follow_kernel_log, name="kernel log", daemon=True).start()
        with ExitStack() as stack:
            stack.callback(self._gpus.save)
            if options.socket:
                server = serve(self._service, options.socket)
                stack.callback(lambda: server.stop(_TICK).wait())
                stack.callback(self._service.leave, _FAREWELL_SECONDS)
            samplers = [
                stack.enter_context(
                    Sampler(backend, partial(self._observe, source), self._nvml_xid, options.pause_file)
                )
                for source, backend in self._backends.items()
            ]
            while all(sampler.alive for sampler in samplers):
                self._publish()
                if self._needs_new_container:
                    raise MetalwakeError(
                        f"This container {self._needs_new_container}. Exiting, so that the kubelet starts a new "
                        "container."
                    )
                if stopping.wait(_TICK):
                    return
        raise MetalwakeError("A sampler has stopped. The lines above say why.")

    def _emit(self, event: Event) -> None:
        self._files.add_event(event)
        self._service.add_event(event)

    def _observe(self, source: Source, snapshot: Snapshot) -> None:
        try:
            self._expected = self._read_expectations()
        except MetalwakeError as error:
            log.warning("%s", error)
        self._evidence.observe(source, snapshot)
        mismatch = self._check_host(snapshot) if source is NVML else None
        self._gpus.observe(source, snapshot, self._expected)
        if source is NVML:
            self._check_container(snapshot, mismatch)

    def _check_container(self, snapshot: Snapshot, mismatch: str | None) -> None:
        self._had_access |= snapshot.driver is DriverState.OK
        if self._had_access and snapshot.driver is DriverState.NO_ACCESS:
            self._needs_new_container = "has lost access to the GPUs"
        elif self._had_access and snapshot.detail == VERSION_MISMATCH and mismatch == "":
            self._needs_new_container = "still has the library of the driver that was replaced"

    def _check_host(self, snapshot: Snapshot) -> str | None:
        """Whoever pauses us may be in the middle of changing the driver."""
        if not self._host or snapshot.driver in (DriverState.STARTING, DriverState.PAUSED):
            return None
        mismatch = self._host.mismatch()
        if not self._host.has_matched:
            mismatch = None
        self._gpus.observe_mismatch(mismatch)
        # An upgrade can also cut this container off, and while the mismatch lasts no new one will start.
        set_fallback(self._options.verdict_dir, mismatch)
        return mismatch

    def _nvml_xid(self, event: XidEvent) -> None:
        self._evidence.nvml_xid(event)
        self._gpus.nvml_xid(event)

    def _read_expectations(self) -> Expectations:
        path = self._options.expectations
        if path and path.exists():
            expected = parse_expectations(path.read_bytes(), str(path))
        else:
            expected = Expectations(gpus=count_bound_gpus() if self._options.nvidia else 0)
        if expected.others is None:
            return expected._replace(others=needed(self._found_at_start, expected.gpus))
        return expected

    def _follow_kernel_log(self) -> None:
        try:
            for record in kernel_log.follow(self._options.kernel_log):
                self._evidence.logged(record)
                self._gpus.logged(record)
        except OSError as error:
            log.warning("Cannot read the kernel log (%s), so faults that appear only there will be missed.", error)

    def _publish(self) -> None:
        request = self._options.verdict_dir / CLEAR_REQUEST
        if asked_to_clear := request.exists():
            log.info("Clearing the stored faults, as the operator asked")
            self._gpus.clear()
        # Until the first collection, the files of the previous run stay in place, so that a restart changes no
        # condition.
        starting, expiry = self._gpus.starting, self._gpus.expiry
        verdicts = [verdict for monitor in self._monitors for verdict in monitor.verdicts()]
        if starting and not asked_to_clear:
            verdicts = [verdict for verdict in verdicts if verdict.state is Health.PROBLEM]
        self._gpus.save()
        self._evidence.log_new_faults(verdicts)
        if (verdicts, expiry) != self._published:
            self._files.publish(verdicts, expiry)
            for verdict in verdicts:
                if verdict not in self._published[0]:
                    log.info("%s is %s: %s", verdict.condition.type, verdict.state.name.lower(), verdict.message)
            self._published = (verdicts, expiry)
        self._files.publish_events(uptime())
        if asked_to_clear:
            request.unlink(missing_ok=True)
