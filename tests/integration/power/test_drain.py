import re

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils import names
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import NODE, POD
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.holds import cluster_holds, undrained_pods
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.state import Job, Order
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.worker import Worker
from ansible_collections.metalwake.k8s.plugins.module_utils.power.config import PowerConfig
from ansible_collections.metalwake.k8s.plugins.module_utils.power.control import PowerControl
from ansible_collections.metalwake.k8s.plugins.module_utils.power.objections import cluster_objections
from lab.host import eventually


def left(cluster, node):
    return [pod["metadata"]["name"] for pod in undrained_pods(cluster, node)]


def kinds(cluster, node, *ignore, **when):
    return [hold.kind for hold in cluster_holds(cluster, cluster.get(NODE, node), ignore, **when)]


@pytest.fixture
def worker(cluster, node):
    cluster.patch(NODE, node, {"spec": {"unschedulable": True}})
    return Worker(node, PowerControl(PowerConfig(), str), cluster)


def do(worker, job=Job.EVICT):
    done = worker.run(Order(job, 0, ""))
    return f"{done.result.name} {done.detail}".strip()


def test_only_work_is_evicted(cluster, namespace, worker, add_pod):
    add_pod("web")
    add_pod("starting", phase="Pending")
    add_pod("agent", owner="DaemonSet")
    add_pod("done", phase="Succeeded")
    add_pod("static", owner=None, annotations={"kubernetes.io/config.mirror": "x"})
    add_pod("elsewhere", nodeName="another")
    assert do(worker, Job.CHECK) == f"NOT_YET it still runs {namespace}/starting, {namespace}/web"
    assert not worker.evicted
    eventually(lambda: do(worker) == "CLEAR")
    assert worker.evicted == {f"{namespace}/starting", f"{namespace}/web"}
    assert len(cluster.list(POD, namespace)) == 4


def test_a_budget_stops_only_its_own_pod_and_is_retried(cluster, node, worker, add_pod, budget):
    add_pod("a-guarded", labels={"app": "guarded"})
    add_pod("free")
    assert re.search(r"a-guarded \(.*disruption budget", do(worker))
    assert left(cluster, node) == ["a-guarded"]
    add_pod("late")
    budget(1)
    eventually(lambda: do(worker) == "CLEAR")
    assert len(worker.evicted) == 3


def test_a_terminating_pod_is_still_work(cluster, node, worker, add_pod):
    add_pod("slow", terminationGracePeriodSeconds=600)
    assert do(worker).endswith("slow (still terminating)")
    assert do(worker, Job.POWER_OFF).startswith("NOT_YET it still runs")
    worker.may_evict = False
    assert do(worker).startswith("HELD it still runs")


def test_a_node_that_is_open_to_pods_is_not_drained(cluster, node, worker):
    cluster.patch(NODE, node, {"spec": {"unschedulable": False}})
    assert do(worker, Job.POWER_OFF) == "NOT_YET someone opened its Node to pods"


def test_storage_and_the_annotation_hold_a_node(cluster, node, worker, add_pod):
    assert kinds(cluster, node) == []
    add_pod("osd", labels={"app": "rook-ceph-osd"}, nodeName=None, nodeSelector={"kubernetes.io/hostname": node})
    cluster.patch(NODE, node, {"metadata": {"annotations": {names.KEEP_AWAKE_ANNOTATION: "demo"}}})
    cluster.patch(NODE, node, {"status": {"volumesInUse": ["kubernetes.io/csi/disk^1"]}}, subresource="status")
    assert kinds(cluster, node) == ["keep-awake", "volumes", "ceph"]
    assert kinds(cluster, node, drained=False) == ["keep-awake", "ceph"]
    assert kinds(cluster, node, "ceph", "keep-awake") == ["volumes"]
    assert do(worker).startswith("HELD")
    worker.ignored_holds = ("ceph", "keep-awake")
    assert do(worker) == "NOT_YET it has 1 attached volume(s) (volumes)"


def only_on(*hostnames):
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": hostnames}]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}


def test_rooks_daemons_and_etcd_hold_a_node_only_if_a_drain_cannot_move_them(cluster, node, add_pod):
    cluster.patch(NODE, node, {"metadata": {"labels": {"example.net/host": node}}})
    monitor, manager, etcd = {"app": "rook-ceph-mon"}, {"app": "rook-ceph-mgr"}, {"component": "etcd"}
    add_pod("movable", labels=manager, affinity=only_on(node, "another"))
    add_pod("crashes", labels={"app": "rook-ceph-crashcollector"}, nodeSelector={"kubernetes.io/hostname": node})
    add_pod("finished", labels=monitor, phase="Failed")
    add_pod("elsewhere", labels=monitor, nodeName="another")
    add_pod("waits-for-another", labels=monitor, nodeName=None, nodeSelector={"example.net/host": "another"})
    add_pod("an-applications", labels=etcd)
    assert kinds(cluster, node) == []
    add_pod("running", labels=monitor)
    add_pod("waits-for-it", labels=monitor, nodeName=None, nodeSelector={"example.net/host": node})
    add_pod("pinned", labels=manager, affinity=only_on(node))
    add_pod("static", labels=etcd, owner=None, annotations={"kubernetes.io/config.mirror": "x"})
    assert kinds(cluster, node) == ["ceph", "ceph", "ceph", "quorum"]
    assert kinds(cluster, node, "ceph", "quorum") == []


def test_longhorn_replicas_hold_their_own_node(cluster, namespace, node):
    definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": "longhorn.io",
        "scope": "Namespaced",
        "names": {"kind": "Replica", "plural": "replicas"},
        "versions": [{"name": "v1beta2", "served": True, "storage": True, "schema": schema}],
    }
    cluster.request("POST", definitions, body={"metadata": {"name": "replicas.longhorn.io"}, "spec": spec})
    try:
        kind = eventually(lambda: cluster.kinds("longhorn.io/v1beta2", refresh=True).get("Replica"))
        for owner, expected in (("another", []), (node, ["longhorn"])):
            replica = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": owner}}
            cluster.create(kind, {**replica, "spec": {"nodeID": owner}}, namespace)
            assert kinds(cluster, node) == expected
    finally:
        cluster.request("DELETE", f"{definitions}/replicas.longhorn.io")


def test_all_objections_come_at_once(cluster, namespace, node, add_pod):
    add_pod("bare", owner=None)
    add_pod("autoscaler", labels={names.APP_LABEL: names.AUTOSCALER_APP})
    labelled = cluster.patch(NODE, node, {"metadata": {"labels": {"node-role.kubernetes.io/etcd": "true"}}})
    assert cluster_objections(cluster, labelled, (), will_drain=True) == [
        "it is a control-plane node",
        "it runs the autoscaler",
        f"nothing would recreate its pods {namespace}/bare",
    ]
