"""The exporter's pod, beside a real kubelet. These need a lab on which site.yml has run."""

import json
import urllib.error
import uuid

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils import names
from lab.host import eventually
from lab.layout import WORKLOAD_IMAGE
from lab.stand_ins.nvml.scenario import GIB, processes
from tests.exporter_support import Metrics, dashboard_queries, get, manual_queries, prometheus

EXPORTER = "metalwake-gpu-exporter"
PAUSE_FILE = "/run/metalwake/nvml/paused"
PATIENCE = 120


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


def series(lab, name, **labels):
    """Waits until gpu1's exporter serves such series."""

    def probe():
        for address, target in metrics_targets(lab, EXPORTER).items():
            if target["node"] == "gpu1":
                try:
                    return Metrics(get(f"http://{address}/metrics")).series(name, **labels)
                except urllib.error.URLError:
                    return None
        return None

    return eventually(probe, PATIENCE, interval=1)


@pytest.fixture(scope="module")
def holder(running_lab):
    """A pod that holds gpu1's only GPU."""
    lab, name = running_lab, f"holder-{uuid.uuid4().hex[:8]}"
    container = {"name": "main", "image": WORKLOAD_IMAGE, "command": ["sleep", "31337"]}
    spec = {
        "containers": [{**container, "resources": {"limits": {"nvidia.com/gpu": 1}}}],
        "nodeSelector": {"kubernetes.io/hostname": "gpu1"},
        "terminationGracePeriodSeconds": 0,
    }
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
    lab.kubectl("create", "-f", "-", stdin=json.dumps(pod))
    try:
        if not lab.machine("gpu1").is_on:
            lab.machine("gpu1").press_power_button()
        lab.kubectl("wait", f"pod/{name}", "--for=condition=Ready", f"--timeout={PATIENCE}s")
        yield name
    finally:
        lab.kubectl("delete", "pod", name)


def pid_of(machine, pattern):
    return int(machine.run("pgrep", "--oldest", "--full", pattern))


def test_the_kubelet_says_which_pod_holds_the_gpu(lab, holder):
    (held,) = series(lab, "nvidia_gpu_allocation", pod=holder)
    card = lab.machine("gpu1").run("nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader").strip()
    wanted = {"hostname": "gpu1", "gpu_uuid": card, "namespace": "default", "container": "main"}
    assert held.labels.items() >= wanted.items()


def test_only_the_helper_is_root_and_neither_has_a_capability(lab, holder):
    machine = lab.machine("gpu1")
    series(lab, "nvidia_gpu_up")
    for module, user in (("exporter.main", "1000"), ("exporter.pod_resources", "0")):
        lines = machine.run("cat", f"/proc/{pid_of(machine, f'services.{module}')}/status").splitlines()
        status = {key: values for key, *values in map(str.split, lines)}
        assert (status["Uid:"], status["CapEff:"]) == ([user] * 4, ["0" * 16])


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


def test_every_dashboard_query_has_an_answer(lab, holder, tmp_path):
    machine = lab.machine("gpu1")
    machine.nvml.set(0, utilization=0, processes=processes({pid_of(machine, "^sleep 31337"): GIB}))
    (process,) = series(lab, "nvidia_gpu_process_memory_bytes")
    assert (process.labels["user"], process.labels["command"]) == ("root", "sleep")
    series(lab, "nvidia_gpu_allocation", pod=holder)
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
