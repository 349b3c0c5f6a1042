"""From a pending pod to a running one, once for each of the lab's sleeping machines, cut into who takes the time."""

from __future__ import annotations

import socket
import threading
import time
from collections.abc import Iterator, Mapping

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import NODE, Cluster
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.node import NodeView, view_of
from benchmarks.figure import Figure
from benchmarks.on_lab import all_asleep, installed
from lab.scene import INTEL, NVIDIA, PATIENCE, Scene

_WAKE_PORT = 9

History = list[tuple[float, str, NodeView]]


def _record_nodes(cluster: Cluster, history: History) -> None:
    for _change, node in cluster.follow(NODE):
        if node:
            history.append((time.time(), node["metadata"]["name"], view_of(node)))


def _stages(scene: Scene, limits: Mapping[str, str], history: History) -> dict[str, float]:
    """Seconds that each stage took. The lab's machines share this clock."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as lan:
        lan.bind(("", _WAKE_PORT))
        lan.settimeout(PATIENCE)
        created, pod = time.time(), scene.pod(limits)
        lan.recv(200)
        heard = time.time()
    name, running = scene.running_on(pod), time.time()
    views = [(at, view) for at, node, view in history if node == name and at > heard]
    records = (view.marks.record for at, node, view in history if node == name and at > created)
    waking = next(record for record in records if record and record.phase == "waking")
    booted = [(at, view) for at, view in views if view.has_booted_since(waking)]
    usable = next(at for at, view in booted if set(waking.devices) <= view.working_devices)
    lifted = next(at for at, view in booted if not (view.marks.hard_taint or view.marks.outdated_taints))
    return {
        "Cluster Autoscaler's scan": waking.since - created,
        "ours: its request to the magic packet": heard - waking.since,
        "boot to Node Ready": booted[0][0] - heard,
        "until the kubelet advertises its devices": usable - booted[0][0],
        "ours: lifting the taints": lifted - usable,
        "scheduling and starting the pod": running - lifted,
    }


def _ours(stages: Mapping[str, float]) -> float:
    return sum(seconds for stage, seconds in stages.items() if stage.startswith("ours"))


def measure() -> Iterator[Figure]:
    with all_asleep(installed()) as scene:
        history: History = []
        threading.Thread(target=_record_nodes, args=(scene.cluster, history), daemon=True).start()
        worst = max((_stages(scene, limits, history) for limits in (NVIDIA, INTEL, NVIDIA)), key=_ours)
    total = sum(worst.values())
    yield Figure("pending to running / the stages that are not ours", total, "s", total - _ours(worst))
    yield from (Figure(f"  {stage}", seconds, "s") for stage, seconds in worst.items())
    yield Figure("what we add, worst", _ours(worst), "s", at_most=1)
