"""The cluster's reasons to refuse a shutdown by hand."""

from __future__ import annotations

from collections.abc import Collection

from ..cluster.client import Cluster, Object
from ..cluster.holds import cluster_holds, controller_kind, pod_name, undrained_pods
from ..cluster.nodes import is_control_plane
from ..names import APP_LABEL, AUTOSCALER_APP
from .holds import describe


def cluster_objections(cluster: Cluster, node: Object, ignore: Collection[str], *, will_drain: bool) -> list[str]:
    """All that can be known before anything is evicted."""
    pods = undrained_pods(cluster, node["metadata"]["name"])
    reasons = ["it is a control-plane node"] if is_control_plane(node) else []
    if any(pod["metadata"].get("labels", {}).get(APP_LABEL) == AUTOSCALER_APP for pod in pods):
        reasons.append("it runs the autoscaler")
    bare = [pod for pod in pods if not controller_kind(pod) and not pod["metadata"].get("deletionTimestamp")]
    if pods and not will_drain:
        reasons.append(f"it still runs {', '.join(map(pod_name, pods))}")
    elif bare:
        reasons.append(f"nothing would recreate its pods {', '.join(map(pod_name, bare))}")
    holds = cluster_holds(cluster, node, ignore, drained=not will_drain)
    return [*reasons, describe(holds)] if holds else reasons
