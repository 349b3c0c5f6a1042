"""CPU time for one collection through NVML, beside our nvidia-smi back end. On this host's GPUs, if it has any."""

from __future__ import annotations

import os
import queue
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ansible_collections.metalwake.k8s.services.exporter.smi import SmiBackend
from ansible_collections.metalwake.k8s.services.gpus.readings import DriverState, Snapshot
from ansible_collections.metalwake.k8s.services.gpus.sampler import Backend, Sampler
from ansible_collections.metalwake.k8s.services.nvml.backend import NvmlBackend
from benchmarks.figure import Figure
from benchmarks.gpus import stand_in_gpus
from benchmarks.probes import family_of

COLLECTIONS, INTERVAL, TIMEOUT = 40, 0.1, 30


def _cpu_milliseconds(bystanders: list[int]) -> float:
    """Of this process and those below it, the ones that have ended included."""
    ticks = 0
    for pid in family_of(os.getpid(), bystanders):
        ticks += sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]))
    return ticks * 1e3 / os.sysconf("SC_CLK_TCK")


def _cost(backend: Backend) -> float:
    snapshots: queue.Queue[Snapshot] = queue.Queue()
    readings: dict[float, float] = {}
    bystanders = family_of(os.getpid())[1:]

    def note(snapshot: Snapshot) -> None:
        # On the sampler's thread, and so between two collections. A slow one has the last snapshot repeated.
        if snapshot.driver is DriverState.OK:
            readings.setdefault(snapshot.taken_at, _cpu_milliseconds(bystanders))
        snapshots.put(snapshot)

    with tempfile.TemporaryDirectory() as folder, Sampler(backend, note, print, Path(folder, "paused")):
        while len(readings) <= COLLECTIONS:
            snapshot = snapshots.get(timeout=TIMEOUT)
            assert snapshot.driver in (DriverState.STARTING, DriverState.OK), snapshot.detail
    spent = list(readings.values())
    return (spent[COLLECTIONS] - spent[0]) / COLLECTIONS


def _compare(smi: str, unsettled: str = "") -> Figure:
    ours, baseline = _cost(NvmlBackend(INTERVAL, TIMEOUT)), _cost(SmiBackend(smi, INTERVAL, TIMEOUT))
    return Figure("CPU for a collection / nvidia-smi", ours, "ms", baseline, max_ratio=1 / 10, unsettled=unsettled)


def measure() -> Iterator[Figure]:
    if smi := shutil.which("nvidia-smi"):
        yield _compare(smi)
        return
    with stand_in_gpus() as folder:
        yield _compare(str(folder / "nvidia-smi"), "not settled: no GPU here, so both are stand-ins")
