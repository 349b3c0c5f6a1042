"""From an XID to the Node, through a detector that runs on the role's own files."""

import sys

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import EVENT, NODE
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.nodes import condition
from ansible_collections.metalwake.k8s.plugins.module_utils.gpu_health.conditions import GPU_CONDITIONS, STALE
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.gpu_health.monitors import Monitors
from lab.host import eventually
from lab.programs import upstream

REAL, EXTERNAL = upstream("node-problem-detector"), upstream("node-problem-detector-external")
STOCK = [REAL] if REAL else [sys.executable, "-m", "lab.stand_ins.node_problem_detector"]


@pytest.fixture
def start_detector(control_plane, node, daemon, start, tmp_path):
    def start_one(program, **options):
        monitors = Monitors(
            GPU_CONDITIONS, kernel_log=False, config_dir=str(tmp_path), verdict_dir=str(daemon.verdicts), **options
        )
        for name, text in monitors.files().items():
            (tmp_path / name).write_text(text)
        server = f"--apiserver-override={control_plane.url}?inClusterConfig=false&auth={control_plane.kubeconfig}"
        start(*program, *monitors.flags(), server, f"--hostname-override={node}", "--port=0", "--prometheus-port=0")

    return start_one


@pytest.fixture
def wait_for(cluster, node):
    """Waits for one letter each of Unavailable, ResetRequired, HardwareFault, Degraded and MonitorStale."""

    def statuses():
        current = cluster.get(NODE, node)
        return "".join(condition(current, each.type).get("status", "-")[0] for each in (*GPU_CONDITIONS, STALE))

    return lambda wanted: eventually(lambda: statuses() == wanted)


def events(cluster, node):
    return " ".join(event["message"] for event in cluster.list(EVENT, fields=f"involvedObject.name={node}"))


def test_stock_detector(nvml, daemon, start_detector, wait_for, cluster, node):
    daemon.start("--timeout=3")
    start_detector(STOCK)
    wait_for("FFFFF")
    nvml.xid(0, 13)
    nvml.xid(0, 48)
    wait_for("FTFFF")
    daemon.process.kill()
    wait_for("UTUUT")
    assert "(stale) Reset the GPU" in condition(cluster.get(NODE, node), "GPUResetRequired")["message"]
    eventually(lambda: "XID 13" in events(cluster, node))


@pytest.mark.skipif(not EXTERNAL, reason="METALWAKE_UPSTREAM_DIR has no node-problem-detector-external")
def test_detector_with_external_monitors(nvml, daemon, start_detector, wait_for, cluster, node):
    start_detector([EXTERNAL], external=True, parameters={"temperature_threshold": "30"})
    wait_for("----U")
    daemon.start("--timeout=3")
    wait_for("FFFTF")
    nvml.xid(0, 13)
    nvml.xid(0, 48)
    wait_for("FTFTF")
    eventually(lambda: "XID 13" in events(cluster, node))
    daemon.process.kill()
    wait_for("FTFTT")
    nvml.set(0, temperature=20)
    daemon.start()
    wait_for("FTFFF")
    daemon.process.terminate()
    wait_for("UTUUT")
