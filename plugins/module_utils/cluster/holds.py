"""The reasons not to power a machine off that the cluster knows of.

All of it is read live, and a failed read raises.
"""

from __future__ import annotations

import time
from collections.abc import Collection

from ..names import KEEP_AWAKE_ANNOTATION
from ..power.holds import Hold
from .client import POD, ApiError, Cluster, Kind, Object
from .reservations import reservation_holds

LONGHORN_REPLICA = Kind("longhorn.io/v1beta2", "Replica", "replicas", True)

_MIRROR_ANNOTATION = "kubernetes.io/config.mirror"
_HOSTNAME_LABEL = "kubernetes.io/hostname"
# Rook's daemons, by their label `app`.
_CEPH_WITH_DATA = {"rook-ceph-osd": "OSD", "rook-ceph-mon": "monitor", "rook-ceph-floating-mon": "monitor"}
_CEPH_MOVABLE = {
    "rook-ceph-mgr": "manager",
    "rook-ceph-mds": "metadata server",
    "rook-ceph-rgw": "object gateway",
    "rook-ceph-nfs": "NFS server",
}


def pod_name(pod: Object) -> str:
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"


def controller_kind(pod: Object) -> str | None:
    owners = pod["metadata"].get("ownerReferences") or []
    return next((str(owner["kind"]) for owner in owners if owner.get("controller")), None)


def is_work(pod: Object) -> bool:
    """Whether a power-off would cut this pod short. One that is terminating still counts: it may be saving state."""
    return not (_has_finished(pod) or _is_static(pod) or controller_kind(pod) == "DaemonSet")


def _has_finished(pod: Object) -> bool:
    return pod.get("status", {}).get("phase") in ("Succeeded", "Failed")


def _is_static(pod: Object) -> bool:
    return _MIRROR_ANNOTATION in (pod["metadata"].get("annotations") or {})


def undrained_pods(cluster: Cluster, node_name: str) -> list[Object]:
    return [pod for pod in cluster.list(POD, fields=f"spec.nodeName={node_name}") if is_work(pod)]


def cluster_holds(
    cluster: Cluster, node: Object, ignore: Collection[str] = (), *, drained: bool = True, now: float | None = None
) -> list[Hold]:
    """Pass `drained=False` before a drain. Attached volumes then do not count, since they leave with their pods."""
    holds = keep_awake_holds(node) + reservation_holds(node["metadata"].get("annotations") or {}, now or time.time())
    if drained:
        holds += _volume_holds(node)
    if "ceph" not in ignore:
        holds += _ceph_holds(cluster, node)
    if "quorum" not in ignore:
        holds += _etcd_holds(cluster, node)
    if "longhorn" not in ignore:
        holds += _longhorn_holds(cluster, node)
    return [hold for hold in holds if hold.kind not in ignore]


def keep_awake_holds(node: Object) -> list[Hold]:
    """Any value but `false` keeps the machine on, so the value can say why."""
    value = (node["metadata"].get("annotations") or {}).get(KEEP_AWAKE_ANNOTATION)
    if value is None or value.strip().lower() == "false":
        return []
    return [Hold("keep-awake", f"its Node is annotated {KEEP_AWAKE_ANNOTATION}={value}")]


def _volume_holds(node: Object) -> list[Hold]:
    status = node.get("status", {})
    volumes = {volume["name"] for volume in status.get("volumesAttached") or []} | set(status.get("volumesInUse") or [])
    return [Hold("volumes", f"it has {len(volumes)} attached volume(s)")] if volumes else []


def _ceph_holds(cluster: Cluster, node: Object) -> list[Hold]:
    holds = []
    for pod in cluster.list(POD, labels=f"app in ({','.join([*_CEPH_WITH_DATA, *_CEPH_MOVABLE])})"):
        app = pod["metadata"].get("labels", {}).get("app")
        if _has_finished(pod):
            continue
        if app in _CEPH_WITH_DATA and _keeps_data_on(pod["spec"], node):
            holds.append(Hold("ceph", f"it holds the Ceph {_CEPH_WITH_DATA[app]} {pod_name(pod)}"))
        elif app in _CEPH_MOVABLE and _may_run_only_on(pod["spec"], node):
            holds.append(Hold("ceph", f"the Ceph {_CEPH_MOVABLE[app]} {pod_name(pod)} can run nowhere else"))
    return sorted(holds)


def _keeps_data_on(spec: Object, node: Object) -> bool:
    """An evicted Ceph pod waits, unscheduled, for the machine that has its disk.

    Rook may select that machine by any label.
    """
    if spec.get("nodeName"):
        return bool(spec["nodeName"] == node["metadata"]["name"])
    selector = spec.get("nodeSelector") or {}
    return (bool(selector) and selector.items() <= _labels(node).items()) or _may_run_only_on(spec, node)


def _may_run_only_on(spec: Object, node: Object) -> bool:
    hostname = _labels(node)[_HOSTNAME_LABEL]
    affinity = spec.get("affinity", {}).get("nodeAffinity", {})
    terms = affinity.get("requiredDuringSchedulingIgnoredDuringExecution", {}).get("nodeSelectorTerms", [])
    only_here = {"key": _HOSTNAME_LABEL, "operator": "In", "values": [hostname]}
    by_affinity = bool(terms) and all(only_here in term.get("matchExpressions", []) for term in terms)
    return by_affinity or spec.get("nodeSelector", {}).get(_HOSTNAME_LABEL) == hostname


def _labels(node: Object) -> dict[str, str]:
    return {_HOSTNAME_LABEL: node["metadata"]["name"], **(node["metadata"].get("labels") or {})}


def _etcd_holds(cluster: Cluster, node: Object) -> list[Hold]:
    """kubeadm runs an external etcd as static pods, which no drain moves, on Nodes with no control-plane label."""
    pods = cluster.list(POD, labels="component=etcd", fields=f"spec.nodeName={node['metadata']['name']}")
    return [Hold("quorum", f"it runs the etcd member {pod_name(pod)}") for pod in pods if _is_static(pod)]


def _longhorn_holds(cluster: Cluster, node: Object) -> list[Hold]:
    name = node["metadata"]["name"]
    try:
        replicas = [one for one in cluster.list(LONGHORN_REPLICA) if one.get("spec", {}).get("nodeID") == name]
    except ApiError as error:
        if error.status != 404:
            raise
        return []
    return [Hold("longhorn", f"it holds {len(replicas)} Longhorn replica(s)")] if replicas else []
