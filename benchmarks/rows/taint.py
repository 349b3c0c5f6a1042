"""From the start of a kubelet's Ready report until all taints are seen gone. These machines have no devices."""

from __future__ import annotations

import time
from collections.abc import Iterator

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import NODE, Cluster
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.nodes import edit_node, taints
from benchmarks.figure import Figure
from benchmarks.loopback import bare_fleet, settle
from lab.host import eventually

MACHINES = 30
# What the node controller puts on a silent Node.
_UNREACHABLE = [{"key": "node.kubernetes.io/unreachable", "effect": effect} for effect in ("NoSchedule", "NoExecute")]
_BOOTED = {"status": {"conditions": [{"type": "Ready", "status": "True"}], "nodeInfo": {"bootID": "new"}}}


def _lift(cluster: Cluster, name: str) -> float:
    def tainted() -> bool:
        return bool(taints(cluster.request("GET", NODE.path(name))))

    assert tainted()
    edit_node(cluster, name, lambda node: node["spec"]["taints"].extend(_UNREACHABLE))
    started = time.perf_counter()
    cluster.patch(NODE, name, _BOOTED, subresource="status")
    eventually(lambda: not tainted(), interval=0.002)
    return time.perf_counter() - started


def measure() -> Iterator[Figure]:
    with bare_fleet(MACHINES, on=False) as (plane, rack, _wire):
        rack.increase(MACHINES)
        settle(plane)
        worst = max(_lift(rack.cluster, f"machine-{number}") for number in range(MACHINES))
    yield Figure("Node Ready to our taint lifted, worst", worst, "s", at_most=0.5)
