"""From a GPU fault's condition to the eviction of the machine's pod, with the evidence saved between."""

from __future__ import annotations

import time
from collections.abc import Iterator

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import POD, Cluster
from benchmarks.figure import Figure
from benchmarks.loopback import empty_rack, settle
from lab.host import eventually
from lab.stand_ins.machine import SimulatedMachine

MACHINES = 10


def _fault_to_eviction(cluster: Cluster, machine: SimulatedMachine) -> float:
    started = time.perf_counter()
    machine.gpu_fault_in_boots = {machine.boots}
    eventually(lambda: not cluster.get(POD, machine.name, "default"), interval=0.005)
    return time.perf_counter() - started


def measure() -> Iterator[Figure]:
    with empty_rack() as (plane, rack):
        machines = [rack.add(on=True) for _number in range(MACHINES)]
        for machine in machines:
            rack.add_pod(machine.name, nodeName=machine.name)
        rack.configure(each_machine={"repair": {}}, repair={"atOnce": MACHINES, "maxFailing": 1}, namespace="default")
        rack.start()
        settle(plane)
        worst = max(_fault_to_eviction(rack.cluster, machine) for machine in machines)
    yield Figure("GPU fault's condition to eviction, worst", worst, "s", at_most=5)
