from concurrent.futures import ThreadPoolExecutor

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils import names
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import NODE, POD
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.drain import DrainTimeout, drain
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.holds import cluster_holds, undrained_pods
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.nodes import edit_node
from ansible_collections.metalwake.k8s.plugins.module_utils.power.errors import Refused
from ansible_collections.metalwake.k8s.plugins.module_utils.power.marks import mark_shut_down
from ansible_collections.metalwake.k8s.plugins.module_utils.power.vacate import objections, vacate
from lab.host import eventually


def left(cluster, node):
    return [pod["metadata"]["name"] for pod in undrained_pods(cluster, node)]


def kinds(cluster, node, *ignore, **when):
    return [hold.kind for hold in cluster_holds(cluster, cluster.get(NODE, node), ignore, **when)]


def test_only_work_is_evicted(cluster, namespace, node, add_pod):
    add_pod("web")
    add_pod("starting", phase="Pending")
    add_pod("agent", owner="DaemonSet")
    add_pod("done", phase="Succeeded")
    add_pod("static", owner=None, annotations={"kubernetes.io/config.mirror": "x"})
    add_pod("elsewhere", nodeName="another")
    assert drain(cluster, node, 60, interval=0.05) == [f"{namespace}/starting", f"{namespace}/web"]
    assert len(cluster.list(POD, namespace)) == 4


def test_a_budget_stops_only_its_own_pod_and_is_retried(cluster, node, add_pod, budget):
    add_pod("a-guarded", labels={"app": "guarded"})
    add_pod("free")
    with pytest.raises(DrainTimeout, match=r"a-guarded \(.*disruption budget"):
        drain(cluster, node, 0, interval=0.05)
    assert left(cluster, node) == ["a-guarded"]

    add_pod("late")
    with ThreadPoolExecutor() as pool:
        draining = pool.submit(drain, cluster, node, 60, interval=0.05)
        eventually(lambda: left(cluster, node) == ["a-guarded"])
        budget(1)
        assert len(draining.result()) == 2


def test_a_terminating_pod_is_still_work(cluster, node, add_pod):
    add_pod("slow", terminationGracePeriodSeconds=600)
    with pytest.raises(DrainTimeout, match=r"slow \(still terminating\)"):
        drain(cluster, node, 0, interval=0.05)
    with pytest.raises(Refused, match="uncordoned"):
        vacate(cluster, node, (), None)
    edit_node(cluster, node, mark_shut_down)
    with pytest.raises(Refused, match="still runs"):
        vacate(cluster, node, (), None)


def test_storage_and_the_annotation_hold_a_node(cluster, node, add_pod):
    assert kinds(cluster, node) == []
    add_pod("osd", labels={"app": "rook-ceph-osd"}, nodeName=None, nodeSelector={"kubernetes.io/hostname": node})
    cluster.patch(NODE, node, {"metadata": {"annotations": {names.KEEP_AWAKE_ANNOTATION: "demo"}}})
    cluster.patch(NODE, node, {"status": {"volumesInUse": ["kubernetes.io/csi/disk^1"]}}, subresource="status")
    assert kinds(cluster, node) == ["keep-awake", "volumes", "ceph"]
    assert kinds(cluster, node, drained=False) == ["keep-awake", "ceph"]
    assert kinds(cluster, node, "ceph", "keep-awake") == ["volumes"]
    edit_node(cluster, node, mark_shut_down)
    with pytest.raises(Refused, match="1 attached volume"):
        vacate(cluster, node, ("ceph", "keep-awake"), 0)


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
    assert objections(cluster, labelled, (), will_drain=True) == [
        "it is a control-plane node",
        "it runs the autoscaler",
        f"nothing would recreate its pods {namespace}/bare",
    ]
