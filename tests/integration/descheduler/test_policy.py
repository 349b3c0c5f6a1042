"""The rendered policy, run by the real descheduler under the role's own RBAC."""

import subprocess

import pytest
import yaml

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import NAMESPACE, NODE, POD, Kind
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.credentials import connect
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components import descheduler
from ansible_collections.metalwake.k8s.plugins.plugin_utils.install import apply_plan
from lab.control_plane import ControlPlane
from lab.programs import upstream
from tests.support import make_machine, make_site, role_settings

PROGRAM = upstream("descheduler")
ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts", namespaced=True)
GPU = {"nvidia.com/gpu": "1"}

pytestmark = pytest.mark.skipif(not PROGRAM, reason="needs the real descheduler in METALWAKE_UPSTREAM_DIR")


@pytest.fixture
def plane(tmp_path):
    with ControlPlane(tmp_path, controllers=False) as running:
        cluster = connect(str(running.kubeconfig))
        for name in ("metalwake-system", "logging", "longhorn-system"):
            cluster.create(NAMESPACE, {"metadata": {"name": name}})
        yield running


def add_node(cluster, name, **fields):
    machine = make_machine(name, **fields)
    created = cluster.create(NODE, machine.node)
    # Admission taints a new Node as not ready, and no controller runs here to lift that.
    cluster.patch(NODE, created["metadata"]["name"], {"spec": machine.node["spec"]})
    return machine


def add_pod(cluster, name, node, *, namespace="default", restarts=0, limits=None, labels=None, status=None, **spec):
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": name}
    containers = [{"name": "c", "image": "none.invalid/c", "resources": {"limits": limits or {}}}]
    metadata = {"name": name, "labels": labels or {}, "ownerReferences": [owner]}
    cluster.create(POD, {"metadata": metadata, "spec": {"nodeName": node, "containers": containers, **spec}}, namespace)
    container = {"name": "c", "restartCount": restarts, "image": "c", "imageID": "", "ready": True}
    running = {"phase": "Running", "startTime": "2020-01-01T00:00:00Z", "containerStatuses": [container]}
    cluster.patch(POD, name, {"status": {**running, **(status or {})}}, namespace, subresource="status")


def evicted_by_one_cycle(plane, machines, tmp_path, **settings):
    cluster = connect(str(plane.kubeconfig))
    site = make_site(machines, cluster)
    plan = descheduler.plan(site, role_settings("descheduler", **settings))
    apply_plan(site, "descheduler", plan)
    [policy] = [obj["data"]["policy.yaml"] for obj in plan.objects if obj["kind"] == "ConfigMap"]
    (tmp_path / "policy.yaml").write_text(policy)
    request = cluster.request("POST", ACCOUNT.path("metalwake-descheduler", site.namespace, "token"), body={"spec": {}})
    kubeconfig = yaml.safe_load(plane.kubeconfig.read_text())
    kubeconfig["users"][0]["user"] = {"token": request["status"]["token"]}
    (tmp_path / "account").write_text(yaml.safe_dump(kubeconfig))
    before = {pod["metadata"]["name"] for pod in cluster.list(POD)}
    flags = [f"--policy-config-file={tmp_path}/policy.yaml", f"--kubeconfig={tmp_path}/account", "--secure-port=0"]
    run = subprocess.run([PROGRAM, *flags, "--bind-address=127.0.0.1"], capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    assert "forbidden" not in run.stderr
    return before - {pod["metadata"]["name"] for pod in cluster.list(POD) if "deletionTimestamp" not in pod["metadata"]}


@pytest.mark.parametrize("spare", [True, False])
def test_it_evicts_what_it_should_and_nothing_protected(plane, tmp_path, spare):
    cluster = connect(str(plane.kubeconfig))
    gpu_node = {"allocatable": {"nvidia.com/gpu": "4"}, "labels": {"metalwake.io/nvidia-gpu": "true"}}
    taints = [
        "dedicated",
        "node.kubernetes.io/unschedulable",
        "ToBeDeletedByClusterAutoscaler",
        "metalwake.io/gpu-fault",
    ]
    machines = [
        add_node(cluster, "plain"),
        add_node(cluster, "roomy", labels={"disk": "ssd"}),
        add_node(cluster, "gpu1", may_sleep=True, **gpu_node),
        add_node(cluster, "gpu2", **gpu_node),
        add_node(cluster, "unlabelled-gpu", allocatable=GPU),
    ]
    for number, key in enumerate(taints):
        machines.append(add_node(cluster, f"tainted{number}", taints=[{"key": key, "effect": "NoSchedule"}]))
        add_pod(cluster, f"under-taint{number}", f"tainted{number}")
    add_pod(cluster, "restarted-101", "gpu1", restarts=101)
    add_pod(cluster, "restarted-100", "plain", restarts=100)
    ssd = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "disk", "operator": "In", "values": ["ssd"]}]}]}
    add_pod(
        cluster,
        "misplaced",
        "plain",
        affinity={"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": ssd}},
    )
    apart = [{"labelSelector": {"matchLabels": {"app": "x"}}, "topologyKey": "kubernetes.io/hostname"}]
    add_pod(cluster, "neighbour", "plain", labels={"app": "x"})
    add_pod(
        cluster,
        "crowded",
        "plain",
        affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}},
    )
    add_pod(cluster, "with-gpu", "gpu1", restarts=500, limits=GPU)
    add_pod(
        cluster,
        "with-claim",
        "plain",
        restarts=500,
        volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "v"}}],
    )
    add_pod(cluster, "with-scratch", "plain", restarts=500, volumes=[{"name": "v", "emptyDir": {}}])
    add_pod(cluster, "fits-nowhere-else", "roomy", restarts=500, nodeSelector={"disk": "ssd"})
    add_pod(
        cluster, "not-admitted", "gpu2", limits=GPU, status={"phase": "Failed", "reason": "UnexpectedAdmissionError"}
    )
    for namespace in ("kube-system", "logging", "longhorn-system", "metalwake-system"):
        add_pod(cluster, f"in-{namespace}", "plain", namespace=namespace, restarts=500)

    settings = {"spare_gpu_pods": spare, "spare_pods_with_volumes": spare, "remove_admission_failures": not spare}
    unspared = set() if spare else {"with-gpu", "with-claim", "not-admitted"}
    expected = {"restarted-101", "misplaced", "crowded", "under-taint0", *unspared}
    assert evicted_by_one_cycle(plane, machines, tmp_path, **settings) == expected


@pytest.mark.parametrize(("may_sleep", "moved"), [(False, 2), (True, 0)])
def test_balancing_is_capped_and_off_beside_the_autoscaler(plane, tmp_path, may_sleep, moved):
    cluster = connect(str(plane.kubeconfig))
    machines = [add_node(cluster, "busy"), add_node(cluster, "idle", may_sleep=may_sleep)]
    for number in range(10):
        add_pod(cluster, f"work{number}", "busy", limits={"cpu": "400m"})
    assert len(evicted_by_one_cycle(plane, machines, tmp_path, max_evictions_per_node=2)) == moved


def test_one_node_is_no_error(plane, tmp_path):
    assert evicted_by_one_cycle(plane, [add_node(connect(str(plane.kubeconfig)), "only")], tmp_path) == set()
