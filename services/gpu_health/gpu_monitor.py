"""Turns readings and XIDs into verdicts. It never touches a GPU itself, and any thread may call it."""

from __future__ import annotations

import logging
import math
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace

from ...plugins.module_utils.gpu_health import xids
from ...plugins.module_utils.gpu_health.conditions import (
    CURES,
    GPU_CONDITIONS,
    HARDWARE_FAULT,
    RESET_REQUIRED,
    UNAVAILABLE,
    ConditionType,
)
from ...plugins.module_utils.gpu_health.expectations import Expectations
from ...plugins.module_utils.gpu_health.xids import XidClass
from ..nvml.readings import DriverState, GpuState, Snapshot, XidEvent
from .checks import PATIENCE_CYCLES, Limits
from .examiner import Examiner, gpu_key, gpu_title
from .kernel_log import LoggedXid
from .latches import Latch, Latches, reset_signs
from .monitor import Event, Health, Verdict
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


class GpuMonitor:
    """`lifetime` is for how long one collection vouches for the GPUs."""

    def __init__(
        self,
        latches: Latches,
        emit: Callable[[Event], object],
        *,
        lifetime: float,
        limits: Limits,
        xid_classes: Mapping[int, XidClass],
        clock: Callable[[], float] = uptime,
    ) -> None:
        self._latches = latches
        self._emit = emit
        self._lifetime = lifetime
        self._own_limits = self._limits = limits
        self._xid_classes = xid_classes
        self._clock = clock
        self._lock = threading.Lock()
        self._examiner = Examiner(latches, self._notify)
        self._snapshot = Snapshot(DriverState.STARTING, "The first collection has not ended yet.")
        self._expected = Expectations()
        self._parameters: dict[str, str] = {}
        self._troubled_cycles = self._mismatched_cycles = 0
        self._quiet_until: dict[str, float] = {}
        self.expiry = clock() + lifetime

    @property
    def starting(self) -> bool:
        return self._snapshot.driver is DriverState.STARTING

    def observe(self, snapshot: Snapshot, expected: Expectations) -> None:
        with self._lock:
            self._snapshot, self._expected = snapshot, expected
            self._judge_driver()
            self._judge_gpus()
            if not self.starting:
                self.expiry = self._clock() + self._lifetime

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

    def logged_xid(self, xid: LoggedXid) -> None:
        with self._lock:
            if xid.sequence > self._latches.kernel_log_sequence:
                self._latches.kernel_log_sequence = xid.sequence
                self._xid(xid.slot, xid.code, xid.line)

    def clear(self) -> None:
        """The operator's word ends every fault, except those that the readings still show."""
        with self._lock:
            still_shown = {"driver": self._troubled_cycles, "mismatch": self._mismatched_cycles}
            self._latches.release_where(lambda latch: not still_shown.get(latch.cause))
            self._judge_gpus()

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
                self._judge_gpus()

    def verdicts(self) -> list[Verdict]:
        with self._lock:
            blindness = self._blindness()
            return [self._verdict(condition, blindness) for condition in GPU_CONDITIONS]

    def _verdict(self, condition: ConditionType, blindness: str) -> Verdict:
        if messages := self._latches.messages(condition.type):
            # The cure comes first, as a long message loses its end.
            return Verdict(condition, Health.PROBLEM, f"{CURES[condition]}. {'; '.join(messages)}")
        return Verdict(condition, Health.UNKNOWN, blindness) if blindness else Verdict(condition, Health.HEALTHY)

    def _blindness(self) -> str:
        """Why the lack of a fault proves nothing just now."""
        states = {gpu.state for gpu in self._snapshot.gpus}
        if self._clock() >= self.expiry:
            return "The GPUs have not been read lately."
        if self._snapshot.driver is not DriverState.OK:
            return f"NVML is {self._snapshot.driver.replace('no_access', 'out of reach')}: {self._snapshot.detail}"
        if GpuState.NO_ACCESS in states:
            return "The health daemon may not read every GPU."
        return "" if GpuState.OK in states else "No GPU answers."

    def _judge_driver(self) -> None:
        driver = self._snapshot.driver
        self._troubled_cycles = self._troubled_cycles + 1 if driver in _DRIVER_TROUBLE else 0
        if driver is DriverState.HUNG or self._troubled_cycles >= PATIENCE_CYCLES:
            self._latches.hold(Latch("", "driver", UNAVAILABLE.type, self._snapshot.detail))
        elif driver is DriverState.OK:
            self._latches.release("", "driver")
        elif driver is DriverState.PAUSED:
            self._latches.note_pause()

    def _judge_gpus(self) -> None:
        if self._snapshot.driver is not DriverState.OK:
            self._examiner.forget()
            return
        gpus, expected = self._snapshot.gpus, self._expected
        # What was held against a GPU that could not tell its address ends when no such GPU is left.
        keys = {gpu_key(gpu.identity) for gpu in gpus}
        self._latches.release_where(lambda latch: latch.gpu.startswith("#") and latch.gpu not in keys)
        for gpu in gpus:
            self._latches.release_if_reset(gpu_key(gpu.identity), gpu)
            self._examiner.examine(gpu, self._snapshot.taken_at, replace(self._limits, nvlinks=expected.nvlinks))
        if len(gpus) < expected.gpus:
            message = f"The driver lists {len(gpus)} of {expected.gpus} expected GPUs"
            self._latches.hold(Latch("", "count", UNAVAILABLE.type, message))
        else:
            self._latches.release("", "count")

    def _xid(self, key: str, code: int, line: str) -> None:
        """Both sources report most XIDs. A latch is held once and an event is rate-limited, so that does no harm."""
        gpu = next((gpu for gpu in self._snapshot.gpus if gpu_key(gpu.identity) == key), None)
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
