"""Waiting, with real kubelets and one machine off."""

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import NODE, POD
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.credentials import connect
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.nodes import is_awake, is_ready
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.object_set import ObjectSet
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.wait import wait_until_ready
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from lab.host import eventually
from lab.layout import WORKLOAD_IMAGE
from lab.playbooks import IMPATIENT, WAKE_SLEEPERS, play

CRASH = ["sh", "-c", "echo no licence found; exit 3"]


@pytest.fixture
def cluster(lab):
    return connect(str(lab.kubeconfig))


@pytest.fixture
def deploy(cluster):
    members = ObjectSet(cluster, "lab-test", "default")

    def run(kind, timeout=120, node=None, **container):
        containers = [
            {"name": "c", "image": WORKLOAD_IMAGE, "terminationMessagePolicy": "FallbackToLogsOnError", **container}
        ]
        pod = {"containers": containers, "tolerations": [{"operator": "Exists"}], "terminationGracePeriodSeconds": 1}
        pod["nodeSelector"] = {"kubernetes.io/hostname": node} if node else {}
        labels = {"app": "lab-test"}
        spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
        spec["minReadySeconds"] = 10 if kind == "DaemonSet" else 0
        workload = {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": "lab-test"}, "spec": spec}
        wait_until_ready(cluster, members.sync([workload]).objects, timeout)

    yield run
    members.sync([])


def pods(cluster):
    return {pod["spec"].get("nodeName"): pod for pod in cluster.list(POD, "default", labels="app=lab-test")}


def test_a_failed_wait_says_which_pod_is_stuck_and_why(deploy):
    def failure(words, **container):
        def probe():
            with pytest.raises(MetalwakeError) as raised:
                deploy("Deployment", timeout=1, node="base1", **container)
            return words in str(raised.value) and str(raised.value)

        return eventually(probe)

    # Without a probe, the kubelet may call the pod Ready in the moment before it crashes.
    crashing = {"command": CRASH, "readinessProbe": {"exec": {"command": ["false"]}}}
    assert " on base1: container c exited with 3" in failure("no licence found", **crashing)
    assert "pod lab-test-" in failure("Insufficient example.org/thing", resources={"limits": {"example.org/thing": 1}})


@pytest.mark.slow
def test_a_rollout_passes_a_sleeping_node_and_a_bad_one_stops_at_one(lab, cluster, deploy):
    # The service would otherwise wake the machine for this rollout.
    play("--tags", "autoscaler", "-e", "autoscaler_wake_for_rollouts=false", *WAKE_SLEEPERS)
    deploy("DaemonSet")
    lab.machine("intel1").cut_power()
    try:
        eventually(lambda: not is_awake(cluster.get(NODE, "intel1")) and not is_ready(pods(cluster)["intel1"]), 120)
        deploy("DaemonSet", env=[{"name": "VERSION", "value": "2"}])
        assert {node for node, pod in pods(cluster).items() if "env" in pod["spec"]["containers"][0]} == {
            "base1",
            "gpu1",
            "gpu2",
        }
        with pytest.raises(MetalwakeError, match="lab-test"):
            deploy("DaemonSet", timeout=40, command=["sh", "-c", "sleep 3; exit 1"])
        assert sum("env" in pod["spec"]["containers"][0] and is_ready(pod) for pod in pods(cluster).values()) == 2
        deploy("DaemonSet")
    finally:
        lab.machine("intel1").press_power_button()
        lab.wait_ready("intel1")
        play("--tags", "autoscaler", *IMPATIENT)
