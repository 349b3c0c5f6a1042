"""20 cycles of the lab's machines, driven by pods through the installed Cluster Autoscaler."""

from __future__ import annotations

from random import Random

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import POD
from benchmarks.figure import Figure
from benchmarks.on_lab import all_asleep, installed
from benchmarks.soak.ledger import Ledger, shuffled
from lab.layout import SLEEPERS
from lab.scene import CLUSTER_AUTOSCALER, INTEL, NVIDIA, SERVICE, Scene

CYCLES = 20
FAULTS = ["lost packets", "power cut", "API outage while waking", "Cluster Autoscaler killed"]
# One NVIDIA machine stays asleep, or a needless wake could not show.
_DEMANDS = (INTEL, NVIDIA)


def _round(scene: Scene, chance: Random, fault: str) -> None:
    lab = scene.lab
    if fault == "lost packets":
        for name in SLEEPERS:
            lab.machine(name).drop_packets(chance.randint(1, 2))
    pods = [scene.pod(limits) for limits in _DEMANDS]
    scene.until(lambda: any(scene.summary(name).state != "asleep" for name in SLEEPERS))
    if fault == "API outage while waking":
        lab.stop_api()
        lab.start_api()
    if fault == "Cluster Autoscaler killed":
        scene.kill(scene.process(CLUSTER_AUTOSCALER))
    serving = sorted(map(scene.running_on, pods))
    if fault == "power cut":
        victim = scene.running_on(pods.pop(chance.randrange(len(pods))))
        lab.machine(victim).cut_power()
        for pod in pods:
            scene.cluster.delete(POD, pod, "default")
        scene.until(lambda: scene.summary(victim).state == "asleep")
    scene.clear()
    for name in SLEEPERS:
        lab.machine(name).drop_packets(0)
    scene.until(lambda: all(scene.summary(name).state == "asleep" for name in SLEEPERS))
    assert scene.boots() == serving, f"With the fault {fault}, {scene.boots()} booted for pods on {serving}."
    scene.all_asleep()


def soak(chance: Random, cycles: int) -> tuple[int, list[Figure]]:
    lab, ledger, faults = installed(), Ledger(), shuffled(chance, FAULTS)
    with all_asleep(lab) as scene:
        service = scene.process(SERVICE)
        while ledger.cycles < cycles:
            _round(scene, chance, fault := next(faults))
            assert scene.process(SERVICE) == service, f"The service restarted by itself, with the fault {fault}."
            ledger.note(fault, len(_DEMANDS), service, lab.machine("base1").run)
    return ledger.cycles, list(ledger.growth())
