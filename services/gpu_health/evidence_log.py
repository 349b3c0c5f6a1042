"""Remembers the latest XIDs and readings, and logs them with each new fault. The keeper copies them from the log."""

from __future__ import annotations

import json
import logging
import threading
import time
from collections import deque
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from ...plugins.module_utils.gpu_health.conditions import EVIDENCE_LIMIT, EVIDENCE_MARK, FAULT_TYPES
from ...plugins.module_utils.gpu_health.xids import CLEAN_UP
from ..nvml.readings import DriverState, Gpu, GpuState, Snapshot, XidEvent
from .examiner import gpu_key
from .kernel_log import LoggedXid
from .monitor import Health, Verdict

_MOST_XIDS = 16
_LINE_LIMIT = 200
_READINGS = (
    *("temperature", "memory_temperature", "power_watts", "power_limit_watts", "utilization", "fan_speed"),
    *("ecc_corrected", "ecc_uncorrected", "pcie_replays", "recovery_action"),
)

log = logging.getLogger(__name__)


class EvidenceLog:
    """Any thread may call it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._xids: dict[tuple[str, int, bool], str] = {}
        self._snapshot = Snapshot(DriverState.STARTING)
        self._driver_version = ""
        self._last_good: dict[str, tuple[Gpu, float]] = {}
        self._told: dict[str, str] = {}

    def observe(self, snapshot: Snapshot) -> None:
        with self._lock:
            self._snapshot, self._driver_version = snapshot, snapshot.driver_version or self._driver_version
            answering = (gpu for gpu in snapshot.gpus if gpu.state is GpuState.OK)
            self._last_good |= {gpu_key(gpu.identity): (gpu, time.time()) for gpu in answering}

    def nvml_xid(self, event: XidEvent) -> None:
        self._add_xid(gpu_key(event.gpu), event.code, "reported by NVML", logged=False)

    def logged_xid(self, xid: LoggedXid) -> None:
        self._add_xid(xid.slot, xid.code, xid.line or "GPU has fallen off the bus", logged=True)

    def log_new_faults(self, verdicts: Sequence[Verdict]) -> None:
        """Call it before the verdicts are published, so that whoever sees a fault finds its evidence."""
        problems = (one for one in verdicts if one.state is Health.PROBLEM and one.condition.type in FAULT_TYPES)
        faults = {verdict.condition.type: verdict.detail for verdict in problems}
        if faults.items() - self._told.items():
            with self._lock:
                line = self._line(faults)
            log.warning("%s%s", EVIDENCE_MARK, line)
        self._told = faults

    def _add_xid(self, slot: str, code: int, text: str, *, logged: bool) -> None:
        """An XID that comes in thousands has one place, and so does not push out the one that began it all."""
        with self._lock:
            self._xids.pop((slot, code, logged), None)
            if code != CLEAN_UP:
                self._xids[slot, code, logged] = f"Xid (PCI:{slot}): {code}, {text}"[:_LINE_LIMIT]
            self._xids = dict(deque(self._xids.items(), _MOST_XIDS))

    def _line(self, faults: dict[str, str]) -> str:
        states = {gpu_key(gpu.identity): gpu.state for gpu in self._snapshot.gpus}
        named = " ".join(faults.values())
        keys = sorted({*states, *self._last_good}, key=lambda key: (key not in named, key))
        gpus = [{"gpu": key, "state": states.get(key, "unknown"), **self._readings(key)} for key in keys]
        xids = list(self._xids.values())
        evidence = {
            "conditions": list(faults),
            "time": _timestamp(time.time()),
            "driver": self._snapshot.driver,
            "driver_version": self._driver_version,
            "xids": xids,
            "gpus": gpus,
        }
        while len(line := json.dumps(evidence, separators=(",", ":"))) > EVIDENCE_LIMIT:
            (gpus if len(gpus) > 1 or not xids else xids).pop()
        return line

    def _readings(self, key: str) -> dict[str, Any]:
        """The last ones that it gave, since a GPU that is lost gives none."""
        if key not in self._last_good:
            return {}
        gpu, read_at = self._last_good[key]
        readings = {
            "read_at": _timestamp(read_at),
            "name": gpu.identity.name,
            "uuid": gpu.identity.uuid,
            **{name: getattr(gpu, name) for name in _READINGS},
            "memory_used_bytes": gpu.memory and gpu.memory.used,
            "memory_total_bytes": gpu.memory and gpu.memory.total,
            "remapped_rows": gpu.remapped_rows and gpu.remapped_rows.correctable + gpu.remapped_rows.uncorrectable,
        }
        return {name: value for name, value in readings.items() if value is not None}


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
