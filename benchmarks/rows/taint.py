"""From the start of a kubelet's Ready report until our taint is seen gone. These machines have no devices."""

import time

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import NODE
from ansible_collections.metalwake.k8s.services.autoscaler.view import view_of
from benchmarks.figure import Figure
from benchmarks.loopback import bare_fleet, settle
from tests.support import eventually

MACHINES = 30
_BOOTED = {"status": {"conditions": [{"type": "Ready", "status": "True"}], "nodeInfo": {"bootID": "new"}}}


def _lift(cluster, name):
    def tainted():
        return view_of(cluster.get(NODE, name)).marks.hard_taint

    assert tainted()
    started = time.perf_counter()
    cluster.patch(NODE, name, _BOOTED, subresource="status")
    eventually(lambda: not tainted(), interval=0.002)
    return time.perf_counter() - started


def measure():
    with bare_fleet(MACHINES, on=False) as (plane, rack, _wire):
        rack.increase(MACHINES)
        settle(plane)
        worst = max(_lift(rack.cluster, f"machine-{number}") for number in range(MACHINES))
    yield Figure("Node Ready to our taint lifted, worst", worst, "s", at_most=0.5)
