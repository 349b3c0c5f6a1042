"""From a fatal XID on one of the lab's machines to its Node's condition, through the installed pods."""

from __future__ import annotations

import random
import time
from collections.abc import Iterator

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import NODE
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.credentials import connect
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.nodes import condition
from benchmarks.figure import Figure
from benchmarks.on_lab import all_awake, installed
from benchmarks.probes import timed
from lab.health import clear, restore_gpu, wait_for
from lab.host import eventually

FAULTS = 5
# The poll period of the detector's external-monitor sample. It is a setting, and is not run here.
SAMPLE_POLL_SECONDS = 30


def measure() -> Iterator[Figure]:
    lab, chance, delays = installed(), random.Random(0), []
    cluster = connect(str(lab.kubeconfig))

    def reported() -> bool:
        return condition(cluster.request("GET", NODE.path("gpu1")), "GPUResetRequired").get("status") == "True"

    with all_awake(lab):
        for _ in range(FAULTS):
            wait_for(lab, "FFFFF")
            # Or each fault would come at the same point of the detector's cycle.
            time.sleep(chance.uniform(0, 2))
            lab.machine("gpu1").nvml.xid(0, 119)
            delays.append(timed(lambda: eventually(reported, interval=0.05)))
            clear(lab)
        restore_gpu(lab)
    yield Figure("fatal XID to condition, worst / a 30 s poll", max(delays), "s", SAMPLE_POLL_SECONDS, at_most=5)
