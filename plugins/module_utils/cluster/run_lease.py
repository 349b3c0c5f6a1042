"""A Lease that tells the autoscaler that our roles are at work. It runs out, in case the run dies."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta, timezone

from .client import ApiError, Cluster, Kind

LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases", namespaced=True)
RUN_HOLD = "site.yml or a Metalwake role is running"
LEASE_NAME = "metalwake-run"

# Long enough to reach the next task. During a task on a host, the SSH connection keeps that host on.
_BETWEEN_TASKS_SECONDS = 15


@contextmanager
def running(cluster: Cluster, namespace: str, at_most_seconds: int) -> Iterator[None]:
    _renew(cluster, namespace, at_most_seconds + _BETWEEN_TASKS_SECONDS)
    try:
        yield
    finally:
        _renew(cluster, namespace, _BETWEEN_TASKS_SECONDS)


def is_running(cluster: Cluster, namespace: str, now: datetime) -> bool:
    lease = cluster.get(LEASE, LEASE_NAME, namespace)
    if lease is None:
        return False
    # Use the API server's time of the write, since a laptop's clock may be far from the cluster's.
    written = max(entry["time"] for entry in lease["metadata"]["managedFields"])
    since = datetime.strptime(written, "%Y-%m-%dT%H:%M:%S%z")
    return now < since + timedelta(seconds=lease["spec"]["leaseDurationSeconds"])


def _renew(cluster: Cluster, namespace: str, seconds: int) -> None:
    spec = {"leaseDurationSeconds": seconds, "renewTime": f"{datetime.now(timezone.utc):%Y-%m-%dT%H:%M:%S.%fZ}"}
    metadata = {"name": LEASE_NAME, "namespace": namespace}
    # Without the namespace there is no autoscaler to tell.
    with suppress(ApiError):
        cluster.apply(
            LEASE,
            {"apiVersion": LEASE.api_version, "kind": LEASE.name, "metadata": metadata, "spec": spec},
            "metalwake",
        )
