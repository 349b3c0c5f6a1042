"""Move the work off a cordoned node, as far as disruption budgets allow."""

from __future__ import annotations

import time

from ..errors import MetalwakeError
from .client import POD, ApiError, Cluster, Object
from .holds import pod_name, undrained_pods


class DrainTimeout(MetalwakeError):
    """Pods were left at the deadline."""


def drain(cluster: Cluster, node_name: str, timeout: float, *, interval: float = 1) -> list[str]:
    """Evict until no work is left, and return the evicted pods' names. The caller cordons first.

    Each round lists the node afresh, so a pod that lands late is evicted too, and one that comes back elsewhere
    under the same name is not waited for.
    """
    deadline = time.monotonic() + timeout
    evicted: set[str] = set()
    obstacles: dict[str, str | None] = {}
    while True:
        pods = undrained_pods(cluster, node_name)
        if not pods:
            return sorted(evicted)
        if obstacles and time.monotonic() >= deadline:
            left = "; ".join(f"{name} ({obstacles.get(name) or 'still terminating'})" for name in map(pod_name, pods))
            raise DrainTimeout(f"{node_name} was not drained in {timeout:g} s. Left: {left}")
        obstacles = {pod_name(pod): _evict(cluster, pod) for pod in pods}
        evicted.update(name for name, obstacle in obstacles.items() if obstacle is None)
        time.sleep(interval)


def _evict(cluster: Cluster, pod: Object) -> str | None:
    """What stands in the way, or None when the pod is leaving."""
    metadata = pod["metadata"]
    if metadata.get("deletionTimestamp"):
        return None
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": metadata["name"], "namespace": metadata["namespace"]},
        "deleteOptions": {"preconditions": {"uid": metadata["uid"]}},
    }
    try:
        cluster.request("POST", POD.path(metadata["name"], metadata["namespace"], "eviction"), body=eviction)
    except ApiError as error:
        if error.status in (404, 409, 429) or error.status >= 500:
            return str(error)
        raise
    return None
