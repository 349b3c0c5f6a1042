"""Evicting pods, as far as disruption budgets allow."""

from __future__ import annotations

from .client import POD, ApiError, Cluster, Object


def evict(cluster: Cluster, pod: Object) -> str | None:
    """Returns why the pod cannot be evicted, or None when it is leaving."""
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
