"""The cluster's side of a shutdown by hand: what speaks against it, and emptying the node."""

from __future__ import annotations

import time
from collections.abc import Collection

from ..cluster.client import NODE, Cluster, Object
from ..cluster.drain import drain
from ..cluster.holds import cluster_holds, controller_kind, pod_name, undrained_pods
from ..cluster.nodes import is_control_plane
from ..names import APP_LABEL, AUTOSCALER_APP
from .errors import Refused
from .holds import describe


def objections(cluster: Cluster, node: Object, ignore: Collection[str], *, will_drain: bool) -> list[str]:
    """All that can be known before anything is evicted."""
    pods = undrained_pods(cluster, node["metadata"]["name"])
    reasons = ["it is a control-plane node"] if is_control_plane(node) else []
    if any(pod["metadata"].get("labels", {}).get(APP_LABEL) == AUTOSCALER_APP for pod in pods):
        reasons.append("it runs the autoscaler")
    bare = [pod for pod in pods if not controller_kind(pod) and not pod["metadata"].get("deletionTimestamp")]
    if pods and not will_drain:
        reasons.append(_still_runs(pods))
    elif bare:
        reasons.append(f"nothing would recreate its pods {', '.join(map(pod_name, bare))}")
    holds = cluster_holds(cluster, node, ignore, drained=not will_drain)
    return [*reasons, describe(holds)] if holds else reasons


def vacate(cluster: Cluster, name: str, ignore: Collection[str], timeout: float | None) -> list[str]:
    """Drain the cordoned node, unless `timeout` is None, and return only when nothing holds it. Names the evicted."""
    deadline = time.monotonic() + (timeout or 0)
    evicted = [] if timeout is None else drain(cluster, name, timeout)
    while holds := cluster_holds(cluster, _still_cordoned(cluster, name), ignore):
        # Volumes detach a little after their pods have gone.
        if any(hold.kind != "volumes" for hold in holds) or time.monotonic() >= deadline:
            raise Refused(describe(holds))
        time.sleep(1)
    if pods := undrained_pods(cluster, name):
        raise Refused(_still_runs(pods))
    return evicted


def _still_cordoned(cluster: Cluster, name: str) -> Object:
    node = cluster.request("GET", NODE.path(name))
    if not node["spec"].get("unschedulable"):
        raise Refused("someone uncordoned it during the drain")
    return node


def _still_runs(pods: list[Object]) -> str:
    return f"it still runs {', '.join(map(pod_name, pods))}"
