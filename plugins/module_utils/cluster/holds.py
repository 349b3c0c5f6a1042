"""What the cluster knows against powering a machine off. All of it is read live, and a failed read raises."""

from __future__ import annotations

from collections.abc import Collection

from ..names import KEEP_AWAKE_ANNOTATION
from ..power.holds import Hold
from .client import POD, ApiError, Cluster, Kind, Object

LONGHORN_REPLICA = Kind("longhorn.io/v1beta2", "Replica", "replicas", True)

_MIRROR_ANNOTATION = "kubernetes.io/config.mirror"
_HOSTNAME_LABEL = "kubernetes.io/hostname"


def pod_name(pod: Object) -> str:
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"


def controller_kind(pod: Object) -> str | None:
    owners = pod["metadata"].get("ownerReferences") or []
    return next((str(owner["kind"]) for owner in owners if owner.get("controller")), None)


def is_work(pod: Object) -> bool:
    """Whether a power-off would cut this pod short. One that is terminating still counts: it may be saving state."""
    return not (
        pod.get("status", {}).get("phase") in ("Succeeded", "Failed")
        or _MIRROR_ANNOTATION in (pod["metadata"].get("annotations") or {})
        or controller_kind(pod) == "DaemonSet"
    )


def undrained_pods(cluster: Cluster, node_name: str) -> list[Object]:
    return [pod for pod in cluster.list(POD, fields=f"spec.nodeName={node_name}") if is_work(pod)]


def cluster_holds(cluster: Cluster, node: Object, ignore: Collection[str] = (), *, drained: bool = True) -> list[Hold]:
    """Before a drain say `drained=False`: volumes are then no reason, as they leave with their pods."""
    holds = keep_awake_holds(node)
    if drained:
        holds += _volume_holds(node)
    if "ceph" not in ignore:
        holds += _ceph_holds(cluster, node)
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
    name = node["metadata"]["name"]
    hostname = (node["metadata"].get("labels") or {}).get(_HOSTNAME_LABEL, name)
    # An evicted OSD waits, unscheduled, for the machine that has its disk.
    osds = sorted(
        pod_name(pod)
        for pod in cluster.list(POD, labels="app=rook-ceph-osd")
        if pod["spec"].get("nodeName") == name or pod["spec"].get("nodeSelector", {}).get(_HOSTNAME_LABEL) == hostname
    )
    return [Hold("ceph", f"it holds the Ceph OSD {osd}") for osd in osds]


def _longhorn_holds(cluster: Cluster, node: Object) -> list[Hold]:
    name = node["metadata"]["name"]
    try:
        replicas = [one for one in cluster.list(LONGHORN_REPLICA) if one.get("spec", {}).get("nodeID") == name]
    except ApiError as error:
        if error.status != 404:
            raise
        return []
    return [Hold("longhorn", f"it holds {len(replicas)} Longhorn replica(s)")] if replicas else []
