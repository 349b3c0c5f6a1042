"""From creating an NVIDIA pod to the magic packet, with the real Cluster Autoscaler and the role's default settings."""

from __future__ import annotations

import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import NAMESPACE, POD, Kind
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.credentials import connect
from benchmarks.figure import Figure
from lab.control_plane import ControlPlane
from lab.errors import Unavailable
from lab.host import eventually
from lab.installation import Installation
from lab.programs import UPSTREAM_VARIABLE, upstream
from lab.rack import Rack
from lab.scene import NVIDIA

JOB = Kind("batch/v1", "Job", "jobs", namespaced=True)
MACHINES, OUR_WAKES, USUAL_WAKES = 6, 25, 4
# Without these it would not run at all.
_NEEDED_FLAGS = ("--cloud-", "--namespace", "--address", "--leader-elect", "--write-status-configmap")
_SCAN_SECONDS = 10


@contextmanager
def _sleeping_fleet(machines: int, boot_seconds: float, *, own_defaults: bool = False) -> Iterator[Installation]:
    program = upstream("cluster-autoscaler")
    if program is None:
        raise Unavailable(f"It measures the real Cluster Autoscaler: set {UPSTREAM_VARIABLE}.")
    with tempfile.TemporaryDirectory() as folder, ControlPlane(Path(folder)) as plane:
        rack = Rack(connect(str(plane.kubeconfig)), Path(folder), plane.kubeconfig)
        try:
            rack.cluster.create(NAMESPACE, {"metadata": {"name": "metalwake"}})
            fleet = Installation(rack, plane, "metalwake", [str(program)])
            for _machine in range(machines):
                fleet.add("nvidia", *NVIDIA, boot_seconds=boot_seconds)
            fleet.start()
            if own_defaults:
                fleet.restart_cluster_autoscaler(_NEEDED_FLAGS)
            time.sleep(3 * _SCAN_SECONDS)
            yield fleet
        finally:
            rack.close()


def _woken(fleet: Installation) -> int:
    return sum(bool(machine.packets) for machine in fleet.sleepers)


def _time_one_wake(fleet: Installation, number: int) -> float:
    pod, before, started = f"pod-{number}", _woken(fleet), time.perf_counter()
    fleet.rack.add_pod(pod, NVIDIA)
    eventually(lambda: _woken(fleet) > before, timeout=120, interval=0.005)
    seconds = time.perf_counter() - started
    eventually(lambda: fleet.rack.node_of(pod))
    # So that the pods meet its timer at different moments.
    time.sleep(2 + number * 3 % _SCAN_SECONDS)
    return seconds


def _seconds_to_wake(wakes: int, *, own_defaults: bool) -> list[float]:
    with _sleeping_fleet(wakes, 1, own_defaults=own_defaults) as fleet:
        return [_time_one_wake(fleet, number) for number in range(wakes)]


def _woken_for_job(sizes: list[int]) -> int:
    """The Job grows to the next size each second. The machines take longer than a scan to boot."""
    with _sleeping_fleet(MACHINES, 1.5 * _SCAN_SECONDS) as fleet:
        cluster = fleet.rack.cluster
        containers = [{"name": "main", "image": "never.invalid/pulled", "resources": {"limits": NVIDIA}}]
        template = {"spec": {"containers": containers, "restartPolicy": "Never"}}
        cluster.create(JOB, {"metadata": {"name": "job"}, "spec": {"parallelism": 0, "template": template}}, "default")
        for size in sizes:
            cluster.patch(JOB, "job", {"spec": {"parallelism": size}}, "default")
            time.sleep(1)
        eventually(lambda: len(cluster.list(POD, "default", fields="spec.nodeName!=")) == sizes[-1], timeout=120)
        time.sleep(2 * _SCAN_SECONDS)
        cluster.delete(JOB, "job", "default")
        return _woken(fleet)


def measure() -> Iterator[Figure]:
    ours, usual = _seconds_to_wake(OUR_WAKES, own_defaults=False), _seconds_to_wake(USUAL_WAKES, own_defaults=True)
    median = statistics.median
    yield Figure("pod to magic packet, median / its own defaults", median(ours), "s", median(usual), max_ratio=0.1)
    yield Figure("the same, worst", max(ours), "s", max(usual), max_ratio=0.1)
    for what, sizes in (("3 pods at once", [3]), ("5 pods, one a second", [1, 2, 3, 4, 5])):
        yield Figure(f"machines too many, for {what}", _woken_for_job(sizes) - sizes[-1], "", at_most=0)
