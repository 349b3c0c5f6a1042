"""Turns readings, XIDs and log lines into verdicts. It never touches a GPU itself, and any thread may call it."""

from __future__ import annotations

import logging
import math
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from ...plugins.module_utils.driver_faults import FEWER_BOUND
from ...plugins.module_utils.gpu_health import xids
from ...plugins.module_utils.gpu_health.conditions import (
    CURES,
    GPU_CONDITIONS,
    HARDWARE_FAULT,
    RESET_REQUIRED,
    UNAVAILABLE,
    ConditionType,
)
from ...plugins.module_utils.gpu_health.expectations import Expectations, title_of
from ...plugins.module_utils.gpu_health.xids import XidClass
from ..gpus.readings import DriverState, Gpu, GpuState, Snapshot, XidEvent
from .checks import PATIENCE_CYCLES, Limits
from .drm_log import HANG, RESET_BEGAN, RESET_HANGS
from .examiner import Examiner, gpu_key, gpu_title
from .kernel_log import LoggedLine, LoggedXid, address_key
from .latches import Latch, Latches, reset_signs
from .monitor import Event, Health, Verdict
from .resets import Resets, is_silent
from .sources import NVML, Source
from .verdict_files import uptime

_QUIET_SECONDS = 600
_DRIVER_TROUBLE = (DriverState.ABSENT, DriverState.FAILED, DriverState.CRASHED, DriverState.HUNG)
_XID_CONDITIONS = {XidClass.RESET: RESET_REQUIRED, XidClass.HARDWARE: HARDWARE_FAULT, XidClass.UNAVAILABLE: UNAVAILABLE}

log = logging.getLogger(__name__)


def parse_threshold(text: str) -> float:
    threshold = float(text)
    if not 0 <= threshold < math.inf:
        raise ValueError(text)
    return threshold


@dataclass
class _Feed:
    """What one source has told us."""

    source: Source
    examiner: Examiner
    expiry: float
    snapshot: Snapshot
    troubled_cycles: int = 0


class GpuMonitor:
    """`lifetime` is how long one collection counts as current. `kind_of` takes a vendor and a PCI address."""

    def __init__(
        self,
        latches: Latches,
        emit: Callable[[Event], object],
        *,
        lifetime: float,
        limits: Limits,
        xid_classes: Mapping[int, XidClass],
        sources: Sequence[Source],
        expected: Expectations,
        kind_of: Callable[[str, str], str],
        clock: Callable[[], float] = uptime,
    ) -> None:
        self._latches = latches
        self._emit = emit
        self._lifetime = lifetime
        self._own_limits = self._limits = limits
        self._xid_classes = xid_classes
        self._clock = clock
        self._lock = threading.Lock()
        self._expected = expected
        self._kind_of = kind_of
        nothing_yet = Snapshot(DriverState.STARTING, "The first collection has not ended yet.")
        self._feeds = {
            one: _Feed(one, Examiner(latches, self._notify), clock() + lifetime, nothing_yet) for one in sources
        }
        self._parameters: dict[str, str] = {}
        self._mismatched_cycles = 0
        self._quiet_until: dict[str, float] = {}
        self._resets = Resets(clock)
        if NVML not in sources:
            # The previous daemon may have watched an NVIDIA GPU that the user has since removed.
            for cause in (NVML.driver_cause, "count", "mismatch"):
                latches.release("", cause)

    @property
    def starting(self) -> bool:
        return any(feed.snapshot.driver is DriverState.STARTING for feed in self._feeds.values())

    @property
    def expiry(self) -> float:
        return min(feed.expiry for feed in self._deciding_feeds())

    def observe(self, source: Source, snapshot: Snapshot, expected: Expectations) -> None:
        with self._lock:
            feed = self._feeds[source]
            feed.snapshot, self._expected = snapshot, expected
            self._judge_driver(feed)
            self._judge_gpus(feed)
            if snapshot.driver is not DriverState.STARTING:
                feed.expiry = self._clock() + self._lifetime

    def observe_mismatch(self, complaint: str | None) -> None:
        """What the host's files say at each collection. Our own library, loaded before an upgrade, goes on working."""
        with self._lock:
            self._mismatched_cycles = self._mismatched_cycles + 1 if complaint else 0
            if complaint and self._mismatched_cycles >= PATIENCE_CYCLES:
                self._latches.hold(Latch("", "mismatch", UNAVAILABLE.type, complaint))
            elif complaint == "":
                self._latches.release("", "mismatch")

    def nvml_xid(self, event: XidEvent) -> None:
        with self._lock:
            self._xid(gpu_key(event.gpu), event.code, "")

    def logged(self, record: LoggedXid | LoggedLine) -> None:
        with self._lock:
            # This includes lines that the previous daemon has handled, since it may have stopped in the middle of a
            # reset.
            if isinstance(record, LoggedLine):
                self._resets.note_line(address_key(record.says.address), record.says.meaning)
            if record.sequence > self._latches.kernel_log_sequence:
                self._latches.kernel_log_sequence = record.sequence
                if isinstance(record, LoggedXid):
                    self._xid(record.slot, record.code, record.line)
                else:
                    self._driver_line(record)

    def clear(self) -> None:
        """Clear every fault at the operator's request, except those that the readings still show."""
        with self._lock:
            still_shown = {feed.source.driver_cause: feed.troubled_cycles for feed in self._feeds.values()}
            still_shown["mismatch"] = self._mismatched_cycles
            self._latches.release_where(lambda latch: not still_shown.get(latch.cause))
            self._judge_again()

    def save(self) -> None:
        with self._lock:
            self._latches.save()

    def configure(self, parameters: Mapping[str, str]) -> None:
        with self._lock:
            if dict(parameters) != self._parameters:
                self._parameters = dict(parameters)
                self._limits = Limits(
                    temperature=self._threshold("temperature_threshold", self._own_limits.temperature),
                    memory_percent=self._threshold("memory_threshold", self._own_limits.memory_percent),
                )
                self._judge_again()

    def verdicts(self) -> list[Verdict]:
        with self._lock:
            blindness = self._blindness()
            return [self._verdict(condition, blindness) for condition in GPU_CONDITIONS]

    def _verdict(self, condition: ConditionType, blindness: str) -> Verdict:
        if messages := self._latches.messages(condition.type):
            # The advice comes first, because a long message is cut at the end.
            return Verdict(condition, Health.PROBLEM, f"{CURES[condition]}. {'; '.join(messages)}")
        return Verdict(condition, Health.UNKNOWN, blindness) if blindness else Verdict(condition, Health.HEALTHY)

    def _deciding_feeds(self) -> list[_Feed]:
        """The sources that decide the verdict.

        A GPU that the node does not need counts neither for nor against the others.
        """
        feeds = list(self._feeds.values())
        return [feed for feed in feeds if feed.source.is_needed(self._expected)] or feeds

    def _blindness(self) -> str:
        """Why the lack of a fault proves nothing just now."""
        feeds = self._deciding_feeds()
        states = {gpu.state for feed in feeds for gpu in feed.snapshot.gpus}
        if self._clock() >= self.expiry:
            return "The GPUs have not been read lately."
        for feed in feeds:
            if (driver := feed.snapshot.driver) is not DriverState.OK:
                return f"{feed.source.name} is {driver.replace('no_access', 'out of reach')}: {feed.snapshot.detail}"
        if GpuState.NO_ACCESS in states:
            return "The health daemon may not read every GPU."
        return "" if GpuState.OK in states else "No GPU answers."

    def _judge_driver(self, feed: _Feed) -> None:
        driver, cause = feed.snapshot.driver, feed.source.driver_cause
        feed.troubled_cycles = feed.troubled_cycles + 1 if driver in _DRIVER_TROUBLE else 0
        if driver is DriverState.HUNG or feed.troubled_cycles >= PATIENCE_CYCLES:
            latch = Latch("", cause, UNAVAILABLE.type, feed.snapshot.detail)
            self._latches.hold(latch, needed=feed.source.is_needed(self._expected))
        elif driver is DriverState.OK:
            self._latches.release("", cause)
        elif driver is DriverState.PAUSED:
            self._latches.note_pause()

    def _judge_again(self) -> None:
        for feed in self._feeds.values():
            self._judge_gpus(feed)

    def _judge_gpus(self, feed: _Feed) -> None:
        if feed.snapshot.driver is not DriverState.OK:
            feed.examiner.forget()
            return
        if all(each.snapshot.driver is DriverState.OK for each in self._deciding_feeds()):
            # The faults of a GPU that could not report its address end when no such GPU is left.
            keys = self._gpus_by_key().keys()
            self._latches.release_where(lambda latch: latch.gpu.startswith("#") and latch.gpu not in keys)
        kinds = [self._kind_of(gpu.identity.vendor, gpu.identity.pci_address) for gpu in feed.snapshot.gpus]
        for gpu, kind in zip(feed.snapshot.gpus, kinds, strict=True):
            key, needed = gpu_key(gpu.identity), self._expected.needs(kind)
            if self._resets.excuse(key, gpu):
                continue
            self._judge_reset(key, gpu, needed=needed)
            self._latches.release_if_reset(key, gpu)
            limits = replace(self._limits, nvlinks=self._expected.nvlinks if feed.source is NVML else 0)
            feed.examiner.examine(gpu, feed.snapshot.taken_at, limits, needed=needed)
        self._judge_count(feed.source, kinds)

    def _judge_reset(self, key: str, gpu: Gpu, *, needed: bool) -> None:
        if self._resets.is_overdue(key, gpu):
            message = f"{gpu_title(gpu.identity)}: {RESET_HANGS.text}"
            self._latches.hold(Latch(key, RESET_HANGS.name, RESET_REQUIRED.type, message), needed=needed)
        elif not is_silent(gpu):
            self._latches.release(key, RESET_HANGS.name)

    def _judge_count(self, source: Source, listed: Sequence[str]) -> None:
        cause = "count" if source is NVML else f"count {source.name}"
        complaints = [
            f"The driver lists {found} of {count} expected GPUs"
            if source is NVML
            else f"{FEWER_BOUND}: {found} of {count} expected {title_of(kind)} GPUs"
            for kind, count in source.expected_counts(self._expected).items()
            if (found := listed.count(kind)) < count
        ]
        if complaints:
            self._latches.hold(Latch("", cause, UNAVAILABLE.type, "; ".join(complaints)))
        else:
            self._latches.release("", cause)

    def _gpus_by_key(self) -> dict[str, Gpu]:
        return {gpu_key(gpu.identity): gpu for feed in self._feeds.values() for gpu in feed.snapshot.gpus}

    def _driver_line(self, line: LoggedLine) -> None:
        vendor, address, meaning = line.says
        key = address_key(address)
        message = f"{f'GPU {key}' if key else f'An {title_of(vendor)} GPU'}: {meaning.text}"
        for fault in meaning.ends:
            self._latches.release(key, fault.name)
        if meaning.condition:
            latch = Latch(key, meaning.name, meaning.condition.type, message)
            self._latches.hold(latch, needed=self._expected.needs(self._kind_of(vendor, address)))
        elif meaning in (HANG, RESET_BEGAN):
            self._notify("GPUHang", message)
            self._resets.note_hang(key, self._gpus_by_key().get(key))

    def _xid(self, key: str, code: int, line: str) -> None:
        """Both sources report most XIDs. A latch is held once and an event is rate-limited, so that does no harm."""
        gpu = self._gpus_by_key().get(key)
        message = f"{gpu_title(gpu.identity) if gpu else f'GPU {key}'}: XID {code}"
        xid_class = xids.classify(code, line, self._xid_classes)
        if xids.says_recovered(code, line):
            self._latches.release_where(
                lambda latch: latch.from_xid and (latch.gpu, latch.condition) == (key, RESET_REQUIRED.type)
            )
        elif condition := _XID_CONDITIONS.get(xid_class):
            self._latches.hold(Latch(key, f"xid {code}", condition.type, message, reset_signs(gpu) if gpu else {}))
        elif xid_class is XidClass.APPLICATION:
            self._notify("GPUApplicationError", f"{message}, caused by an application")
        elif xid_class is XidClass.OTHER:
            self._notify("GPUWarning", f"{message}, after which NVIDIA's device plugin may withdraw the GPU")

    def _threshold(self, name: str, default: float | None) -> float | None:
        if name not in self._parameters:
            return default
        try:
            return parse_threshold(self._parameters[name])
        except ValueError:
            self._notify("BadParameter", f"{name} must be a number, so {self._parameters[name][:40]!r} is ignored")
            return default

    def _notify(self, reason: str, message: str) -> None:
        now = self._clock()
        self._quiet_until = {said: until for said, until in self._quiet_until.items() if until > now}
        if message not in self._quiet_until:
            self._quiet_until[message] = now + _QUIET_SECONDS
            log.info("%s", message)
            self._emit(Event(reason, message))
