"""The exporter's pod, beside a real kubelet. These need a lab on which site.yml has run."""

import json
import urllib.error
import uuid
from contextlib import contextmanager

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils import names
from lab.host import eventually
from lab.layout import WORKLOAD_IMAGE
from lab.stand_ins.nvml.scenario import GIB, processes
from tests.exporter_support import Metrics, dashboard_queries, get, manual_queries, prometheus

EXPORTER = "metalwake-gpu-exporter"
SYS_PTRACE, DAC_READ_SEARCH = 1 << 19, 1 << 2
PAUSE_FILE = "/run/metalwake/nvml/paused"
PATIENCE = 120
# The lab's GPUs are null devices, whose fdinfo is bare. This hides it under a stand-in, for the helper alone.
SHOW_FDINFO = """
import ctypes, os, sys
libc, (helper, pid, text) = ctypes.CDLL(None), sys.argv[1:]
assert libc.setns(os.open(f"/proc/{helper}/ns/mnt", os.O_RDONLY), 0) == 0
assert libc.mount(b"none", f"/proc/{pid}/fdinfo".encode(), b"tmpfs", 0, None) == 0
os.write(os.open(f"/proc/{pid}/fdinfo/3", os.O_WRONLY | os.O_CREAT), text.encode())
"""


def metrics_targets(lab, app):
    """The address of each ready pod of an app, with the label that its ServiceMonitor adds."""
    listing = lab.kubectl("get", "pods", "-n", names.DEFAULT_NAMESPACE, "-l", f"{names.APP_LABEL}={app}", "-o", "json")
    return {
        f"{pod['status']['podIP']}:{port['containerPort']}": {"node": pod["spec"]["nodeName"]}
        for pod in json.loads(listing)["items"]
        if ("Ready", "True") in ((entry["type"], entry["status"]) for entry in pod["status"].get("conditions", ()))
        for container in pod["spec"]["containers"]
        for port in container.get("ports", ())
        if port["name"] == "metrics"
    }


def series(lab, name, node="gpu1", **labels):
    """Waits until the node's exporter serves such series."""

    def probe():
        for address, target in metrics_targets(lab, EXPORTER).items():
            if target["node"] == node:
                try:
                    return Metrics(get(f"http://{address}/metrics")).series(name, **labels)
                except urllib.error.URLError:
                    return None
        return None

    return eventually(probe, PATIENCE, interval=1)


@contextmanager
def running_pod(lab, node, resources, command):
    name = f"holder-{uuid.uuid4().hex[:8]}"
    container = {"name": "main", "image": WORKLOAD_IMAGE, "command": ["sh", "-c", command]}
    spec = {
        "containers": [{**container, "resources": {"limits": dict.fromkeys(resources, 1)}}],
        "nodeSelector": {"kubernetes.io/hostname": node},
        "securityContext": {"runAsUser": 4321},
        "terminationGracePeriodSeconds": 0,
    }
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
    lab.kubectl("create", "-f", "-", stdin=json.dumps(pod))
    try:
        if not lab.machine(node).is_on:
            lab.machine(node).press_power_button()
        lab.kubectl("wait", f"pod/{name}", "--for=condition=Ready", f"--timeout={PATIENCE}s")
        yield name
    finally:
        lab.kubectl("delete", "pod", name)


@pytest.fixture(scope="module")
def holder(running_lab):
    """A pod that holds gpu1's only GPU."""
    with running_pod(running_lab, "gpu1", ["nvidia.com/gpu"], "exec sleep 31337") as name:
        yield name


@pytest.fixture(scope="module")
def transcoder(running_lab):
    """A pod that holds both GPUs of intel1, and has the Intel one open. It is neither root nor the exporter's user."""
    machine, resources = running_lab.machine("intel1"), ["gpu.intel.com/i915", "amd.com/gpu"]
    with running_pod(running_lab, "intel1", resources, "exec sleep 31338 3</dev/dri/renderD128") as name:
        series(running_lab, "metalwake_gpu_up", "intel1")
        pid, helper = pid_of(machine, "^sleep 31338"), pid_of(machine, "services.exporter.pod_resources")
        fdinfo = machine.card("intel").fdinfo(1, "resident-system0: 64 MiB", "engine-video: 5000000000 ns")
        machine.run("python3", "-c", SHOW_FDINFO, str(helper), str(pid), fdinfo)
        machine.card("amd").compute(pid, GIB)
        yield name
        machine.card("amd").end_compute(pid)


def pid_of(machine, pattern):
    return int(machine.run("pgrep", "--oldest", "--full", pattern))


def test_the_kubelet_says_which_pod_holds_the_gpu(lab, holder):
    (held,) = series(lab, "nvidia_gpu_allocation", pod=holder)
    card = lab.machine("gpu1").run("nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader").strip()
    wanted = {"hostname": "gpu1", "gpu_uuid": card, "namespace": "default", "container": "main"}
    assert held.labels.items() >= wanted.items()


def test_a_pods_use_of_an_intel_and_an_amd_gpu_is_seen_without_nvidias_runtime(lab, transcoder):
    own = {"namespace": "default", "pod": transcoder, "container": "main"}

    def by_vendor(name, **labels):
        return {one.labels["vendor"]: one.value for one in series(lab, f"metalwake_gpu_{name}", "intel1", **labels)}

    expected = {"intel": 64 * 2**20, "amd": GIB}
    eventually(lambda: by_vendor("pod_memory_bytes", **own) == expected, PATIENCE, interval=1)
    assert by_vendor("process_engine_busy_seconds_total", engine="video", command="sleep", **own) == {"intel": 5}
    eventually(lambda: by_vendor("allocation", **own) == {"intel": 1, "amd": 1}, PATIENCE, interval=1)
    assert by_vendor("temperature_celsius", sensor="gpu") == {"amd": 52}
    chosen = (
        "-n",
        names.DEFAULT_NAMESPACE,
        "-l",
        f"{names.APP_LABEL}={EXPORTER}",
        "--field-selector=spec.nodeName=intel1",
    )
    (pod,) = json.loads(lab.kubectl("get", "pods", *chosen, "-o", "json"))["items"]
    assert "runtimeClassName" not in pod["spec"]


@pytest.mark.parametrize(("node", "granted"), [("gpu1", 0), ("intel1", SYS_PTRACE | DAC_READ_SEARCH)])
def test_only_the_helper_is_root_and_has_what_its_nodes_gpus_need(lab, holder, transcoder, node, granted):
    machine = lab.machine(node)
    series(lab, "metalwake_gpu_up", node)
    for module, user, capabilities in (("exporter.main", "1000", 0), ("exporter.pod_resources", "0", granted)):
        lines = machine.run("cat", f"/proc/{pid_of(machine, f'services.{module}')}/status").splitlines()
        status = {key: values for key, *values in map(str.split, lines)}
        assert (status["Uid:"], status["CapEff:"]) == ([user] * 4, [f"{capabilities:016x}"])


def test_the_pause_switch_on_the_machine_reaches_the_pod(lab, holder):
    machine = lab.machine("gpu1")
    series(lab, "nvidia_gpu_up")
    machine.run("touch", PAUSE_FILE)
    try:
        eventually(lambda: series(lab, "nvidia_gpu_exporter_driver_state", state="paused")[0].value)
        eventually(lambda: "nvml.child" not in machine.run("ps", "-e", "-ww", "-o", "args"))
    finally:
        machine.run("rm", PAUSE_FILE)
    assert series(lab, "nvidia_gpu_up")[0].value == 1


def test_every_dashboard_query_has_an_answer(lab, holder, transcoder, tmp_path):
    machine = lab.machine("gpu1")
    machine.nvml.set(0, utilization=0, processes=processes({pid_of(machine, "^sleep 31337"): GIB}))
    (process,) = series(lab, "nvidia_gpu_process_memory_bytes")
    assert (process.labels["user"], process.labels["command"]) == ("4321", "sleep")
    series(lab, "nvidia_gpu_allocation", pod=holder)
    series(lab, "metalwake_gpu_pod_engine_utilization_percent", "intel1", pod=transcoder)
    # An application's fault, which leaves the node healthy.
    machine.nvml.xid(0, 13)
    apps = (EXPORTER, "metalwake-node-problem-detector", names.AUTOSCALER_APP)
    jobs = {app: metrics_targets(lab, app) for app in apps}
    assert all(jobs.values()), jobs
    with prometheus(tmp_path, jobs) as server:
        eventually(lambda: server.query(f'sum_over_time(up{{job="{names.AUTOSCALER_APP}"}}[1m]) >= 4'))
        assert [title for title, query in dashboard_queries().items() if not server.query(query)] == []
        assert [query for query in manual_queries() if not server.query(query)] == []
        assert server.query('ALERTS{alertname=~"GPU.+",alertstate="firing"}') == []
