"""Remembers the latest XIDs, log lines and readings, and logs them with each new fault for the keeper to copy."""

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
from ..gpus.readings import DriverState, Gpu, GpuState, Snapshot, XidEvent
from .examiner import gpu_key
from .kernel_log import LoggedLine, LoggedXid
from .monitor import Health, Verdict
from .sources import Source

_MOST_XIDS = 16
_MOST_LINES = 8
_LINE_LIMIT = 200
_READINGS = (
    *("temperature", "memory_temperature", "power_watts", "power_limit_watts", "utilization", "fan_speed"),
    *("ecc_corrected", "ecc_uncorrected", "pcie_replays", "recovery_action"),
)

log = logging.getLogger(__name__)


class EvidenceLog:
    """Any thread may call it."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._lock = threading.Lock()
        self._xids: dict[tuple[str, int, bool], str] = {}
        self._lines: dict[tuple[str, str], str] = {}
        self._snapshots = dict.fromkeys(sources, Snapshot(DriverState.STARTING))
        self._driver_version = ""
        self._last_good: dict[str, tuple[Gpu, float]] = {}
        self._told: dict[str, str] = {}

    def observe(self, source: Source, snapshot: Snapshot) -> None:
        with self._lock:
            self._snapshots[source] = snapshot
            self._driver_version = snapshot.driver_version or self._driver_version
            answering = (gpu for gpu in snapshot.gpus if gpu.state is GpuState.OK and not gpu.suspended)
            self._last_good |= {gpu_key(gpu.identity): (gpu, time.time()) for gpu in answering}

    def nvml_xid(self, event: XidEvent) -> None:
        self._add_xid(gpu_key(event.gpu), event.code, "reported by NVML", logged=False)

    def logged(self, record: LoggedXid | LoggedLine) -> None:
        if isinstance(record, LoggedXid):
            self._add_xid(record.slot, record.code, record.line or "GPU has fallen off the bus", logged=True)
        elif record.says.meaning.text:
            key = (record.says.address, record.says.meaning.name)
            with self._lock:
                self._lines.pop(key, None)
                self._lines = dict(deque([*self._lines.items(), (key, record.text[:_LINE_LIMIT])], _MOST_LINES))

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
        """An XID that repeats thousands of times takes one entry, so that it does not push out the first XID."""
        with self._lock:
            self._xids.pop((slot, code, logged), None)
            if code != CLEAN_UP:
                self._xids[slot, code, logged] = f"Xid (PCI:{slot}): {code}, {text}"[:_LINE_LIMIT]
            self._xids = dict(deque(self._xids.items(), _MOST_XIDS))

    def _line(self, faults: dict[str, str]) -> str:
        states = {gpu_key(gpu.identity): gpu.state for one in self._snapshots.values() for gpu in one.gpus}
        named = " ".join(faults.values())
        keys = sorted({*states, *self._last_good}, key=lambda key: (key not in named, key))
        gpus = [{"gpu": key, "state": states.get(key, "unknown"), **self._readings(key)} for key in keys]
        xids, lines = list(self._xids.values()), list(self._lines.values())
        evidence = {
            "conditions": list(faults),
            "time": _timestamp(time.time()),
            "driver": next(iter(self._snapshots.values())).driver,
            "driver_version": self._driver_version,
            "xids": xids,
            **({"kernel_log": lines} if lines else {}),
            "gpus": gpus,
        }
        while len(line := json.dumps(evidence, separators=(",", ":"))) > EVIDENCE_LIMIT:
            (gpus if len(gpus) > 1 else xids or lines or gpus).pop()
        return line

    def _readings(self, key: str) -> dict[str, Any]:
        """The GPU's last good readings, since a GPU that is lost gives none."""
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
