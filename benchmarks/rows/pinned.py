"""The service's CPU time while many pinned pods wait and nothing changes, beside the same with no pods."""

from __future__ import annotations

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import POD
from benchmarks.figure import Figure
from benchmarks.loopback import bare_fleet, settle
from benchmarks.probes import cpu_seconds, mebibytes
from lab.rack import Rack

MACHINES, PODS, SECONDS = 1000, 10_000, 30
_TURNED_AWAY = {"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}}


def _add_pod(rack: Rack, number: int) -> None:
    rack.add_pod(f"pod-{number}", nodeSelector={"kubernetes.io/hostname": f"machine-{number % MACHINES}"})
    rack.cluster.patch(POD, f"pod-{number}", _TURNED_AWAY, "default", subresource="status")


def _percent_of_a_core(rack: Rack) -> float:
    before = cpu_seconds(rack.service.pid)
    time.sleep(SECONDS)
    return (cpu_seconds(rack.service.pid) - before) / SECONDS * 100


def measure() -> Iterator[Figure]:
    with bare_fleet(MACHINES, on=True) as (plane, rack, _wire):
        without = _percent_of_a_core(rack)
        with ThreadPoolExecutor(4) as writers:
            list(writers.map(partial(_add_pod, rack), range(PODS)))
        settle(plane)
        time.sleep(10)
        yield Figure(f"CPU with {PODS} pinned pods / with none", _percent_of_a_core(rack), "%", without, max_ratio=2)
        yield Figure("RSS with them", mebibytes(rack.service.pid, "status", "VmRSS"), "MiB")
        # A service that had lost sight of the pods would be cheap too.
        assert "Pinned pods wake no machine" not in rack.log("service")
