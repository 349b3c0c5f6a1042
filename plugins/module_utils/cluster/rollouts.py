"""Whether a workload has finished rolling out on the nodes that are awake, and why not."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import ceil

from ..errors import MetalwakeError
from .client import POD, Cluster, Kind, Object
from .nodes import condition, is_ready
from .pods import last_warning, node_of, pods_of, why_stuck

_REVISION = Kind("apps/v1", "ControllerRevision", "controllerrevisions", namespaced=True)
_REVISION_LABEL = "controller-revision-hash"


@dataclass
class Unfinished:
    summary: str
    pods: list[Object] = field(default_factory=list)


def is_workload(obj: Object) -> bool:
    return (obj["apiVersion"], obj["kind"]) in _CHECKS


def unfinished_of(cluster: Cluster, workloads: Sequence[Object], asleep: set[str]) -> list[tuple[Object, Unfinished]]:
    found = []
    for workload in workloads:
        kind, metadata = cluster.kinds(workload["apiVersion"])[workload["kind"]], workload["metadata"]
        live = cluster.request("GET", kind.path(metadata["name"], metadata["namespace"]))
        if unfinished := _CHECKS[kind.api_version, kind.name](cluster, live, asleep):
            found.append((live, unfinished))
    return found


def explain(cluster: Cluster, workload: Object, unfinished: Unfinished) -> str:
    metadata = workload["metadata"]
    refusal = condition(workload, "ReplicaFailure").get("message")
    causes = [why_stuck(cluster, pod) for pod in unfinished.pods[:5]] or [refusal or last_warning(cluster, workload)]
    head = f"{workload['kind']} {metadata['namespace']}/{metadata['name']}: {unfinished.summary}"
    return "\n  ".join([head, *filter(None, causes)])


def unprobed_restarts(cluster: Cluster, workload: Object) -> dict[tuple[str, str], int]:
    """By pod and container, the restarts of each container that counts as ready only because it has started."""
    kind, metadata = workload["kind"], workload["metadata"]
    if kind == "Job":
        return {}
    is_pod = kind == "Pod"
    pods = [cluster.get(POD, metadata["name"], metadata["namespace"])] if is_pod else pods_of(cluster, workload)
    return {
        (pod["metadata"]["name"], status["name"]): status["restartCount"]
        for pod in pods
        if pod and not _leaving(pod)
        for status in pod["status"].get("containerStatuses", [])
        for container in pod["spec"]["containers"]
        if container["name"] == status["name"] and not container.keys() & {"readinessProbe", "startupProbe"}
    }


def _unseen(workload: Object) -> Unfinished | None:
    if workload.get("status", {}).get("observedGeneration", 0) < workload["metadata"]["generation"]:
        return Unfinished("its controller has not seen it yet")
    return None


def _leaving(pod: Object) -> bool:
    return "deletionTimestamp" in pod["metadata"]


def _check_daemon_set(cluster: Cluster, daemon_set: Object, asleep: set[str]) -> Unfinished | None:
    if unseen := _unseen(daemon_set):
        return unseen
    pods = pods_of(cluster, daemon_set)
    awake = [pod for pod in pods if node_of(pod) not in asleep]
    starting = [pod for pod in awake if _leaving(pod) or not is_ready(pod)]
    missing = daemon_set["status"].get("desiredNumberScheduled", 0) - len({node_of(pod) for pod in pods})
    if starting or missing > 0:
        return Unfinished(f"{len(starting) + max(missing, 0)} of its pods are not ready", starting)
    rolling = daemon_set["spec"]["updateStrategy"].get("rollingUpdate")
    if not rolling or not awake:
        return None
    current = _current_revision(cluster, daemon_set)
    outdated = [pod for pod in awake if pod["metadata"]["labels"].get(_REVISION_LABEL) != current]
    if not outdated:
        return None
    status = daemon_set["status"]
    proven = status.get("numberAvailable", 0) == status["numberReady"] >= len(awake)
    if proven and len(pods) - len(awake) >= unavailable_allowed(rolling, len(pods)):
        # The pods on sleeping nodes never become available and use up the rollout's budget, so the controller has
        # stopped. We replace one pod at a time, and only once all others have stayed ready, so a bad image reaches only
        # one node.
        metadata = outdated[0]["metadata"]
        cluster.delete(POD, metadata["name"], metadata["namespace"], uid=metadata["uid"])
    return Unfinished(f"{len(outdated)} of its pods still run the old version")


def unavailable_allowed(rolling: Object, pods: int) -> int:
    limits = (str(rolling.get(key, 0)) for key in ("maxUnavailable", "maxSurge"))
    return max(ceil(pods * int(limit[:-1]) / 100) if limit.endswith("%") else int(limit) for limit in limits)


def _current_revision(cluster: Cluster, daemon_set: Object) -> str:
    metadata = daemon_set["metadata"]
    revisions = [
        revision
        for revision in cluster.list(_REVISION, metadata["namespace"])
        if any(owner["uid"] == metadata["uid"] for owner in revision["metadata"].get("ownerReferences", []))
    ]
    return str(max(revisions, key=lambda revision: revision["revision"])["metadata"]["labels"][_REVISION_LABEL])


def _check_replicas(cluster: Cluster, workload: Object, asleep: set[str]) -> Unfinished | None:
    if unseen := _unseen(workload):
        return unseen
    wanted, status = workload["spec"]["replicas"], workload["status"]
    strategy = workload["spec"].get("updateStrategy", {})
    held_back = strategy.get("type") == "OnDelete" or strategy.get("rollingUpdate", {}).get("partition")
    ended = ("Succeeded", "Failed")
    pods = [pod for pod in pods_of(cluster, workload) if not _leaving(pod) and pod["status"]["phase"] not in ended]
    starting = [pod for pod in pods if node_of(pod) not in asleep and not is_ready(pod)]
    rolled_out = held_back or status.get("updatedReplicas", 0) == status.get("replicas", 0) == wanted
    if starting or len(pods) < wanted or not rolled_out:
        return Unfinished(f"{len(pods) - len(starting)} of {wanted} pods are ready", starting)
    return None


def _check_job(cluster: Cluster, job: Object, asleep: set[str]) -> Unfinished | None:
    if condition(job, "Complete").get("status") == "True":
        return None
    unfinished = Unfinished(condition(job, "Failed").get("message", "not complete"), pods_of(cluster, job))
    if condition(job, "Failed").get("status") == "True":
        raise MetalwakeError(explain(cluster, job, unfinished))
    return unfinished


def _check_pod(cluster: Cluster, pod: Object, asleep: set[str]) -> Unfinished | None:
    if is_ready(pod) or pod["status"]["phase"] == "Succeeded" or node_of(pod) in asleep:
        return None
    return Unfinished("not ready", [pod])


_CHECKS: dict[tuple[str, str], Callable[[Cluster, Object, set[str]], Unfinished | None]] = {
    ("apps/v1", "DaemonSet"): _check_daemon_set,
    ("apps/v1", "Deployment"): _check_replicas,
    ("apps/v1", "StatefulSet"): _check_replicas,
    ("batch/v1", "Job"): _check_job,
    ("v1", "Pod"): _check_pod,
}
