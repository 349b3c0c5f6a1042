"""Waiting until workloads run on every node that is awake."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from math import ceil
from typing import Optional

from ..errors import MetalwakeError
from ..polling import wait_out
from .client import NAMESPACE, NODE, POD, ApiError, Cluster, Kind, Object, Unreachable
from .nodes import condition, is_awake, is_ready
from .pods import last_warning, node_of, pods_of, why_stuck
from .quantity import parse_quantity

Resources = Mapping[str, Mapping[str, Optional[int]]]
"""By node, how many of each resource it must offer. None stands for at least one."""

_POLL_SECONDS = 0.5
_REVISION = Kind("apps/v1", "ControllerRevision", "controllerrevisions", namespaced=True)
_REVISION_LABEL = "controller-revision-hash"


@dataclass
class _Unfinished:
    summary: str
    pods: list[Object] = field(default_factory=list)


def wait_until_served(cluster: Cluster, kind: Kind, timeout: float = 60) -> None:
    """A kind appears a moment after its CustomResourceDefinition."""
    if kind.name in cluster.kinds(kind.api_version):
        return
    if wait_out(lambda: kind.name not in cluster.kinds(kind.api_version, refresh=True), timeout, interval=0.1):
        raise MetalwakeError(f"The cluster does not serve {kind.name} in {kind.api_version}. Check its definition.")


def wait_until_gone(cluster: Cluster, namespace: str, timeout: float) -> None:
    """A namespace that is still emptying can be neither used nor created again."""
    if remains := wait_out(lambda: cluster.get(NAMESPACE, namespace), timeout):
        left = condition(remains, "NamespaceContentRemaining").get("message", "")
        raise MetalwakeError(f"The namespace {namespace} is not gone after {timeout:g} s. {left}")


def wait_until_ready(
    cluster: Cluster,
    objects: Sequence[Object],
    timeout: float,
    resources: Resources | None = None,
    excused: Collection[str] = (),
) -> None:
    """Wait for each workload, and for each node to advertise its `resources`. Sleeping or excused ones aside."""
    deadline = time.monotonic() + timeout
    workloads = [obj for obj in objects if (obj["apiVersion"], obj["kind"]) in _JUDGES]
    while workloads or resources:
        late = time.monotonic() > deadline
        try:
            nodes = {node["metadata"]["name"]: node for node in cluster.list(NODE)}
            ignored = {name for name, node in nodes.items() if name in excused or not is_awake(node)}
            unfinished = _unfinished(cluster, workloads, ignored)
        except (ApiError, Unreachable) as error:
            if late or (isinstance(error, ApiError) and error.status < 500 and error.status != 429):
                raise
        else:
            workloads = [live for live, verdict in unfinished]
            short = _shortfalls({name: nodes[name] for name in nodes.keys() - ignored}, resources or {})
            if not unfinished and not short:
                return
            if late:
                lines = [_explain(cluster, live, verdict) for live, verdict in unfinished] or short
                raise MetalwakeError("\n".join([f"Not ready after {timeout:g} s:", *lines]))
        time.sleep(_POLL_SECONDS)


def _unfinished(cluster: Cluster, workloads: Sequence[Object], asleep: set[str]) -> list[tuple[Object, _Unfinished]]:
    found = []
    for workload in workloads:
        kind, metadata = cluster.kinds(workload["apiVersion"])[workload["kind"]], workload["metadata"]
        live = cluster.request("GET", kind.path(metadata["name"], metadata["namespace"]))
        if verdict := _JUDGES[kind.api_version, kind.name](cluster, live, asleep):
            found.append((live, verdict))
    return found


def _shortfalls(nodes: Mapping[str, Object], resources: Resources) -> list[str]:
    return [
        f"{name} advertises {offered} {resource}, not {count or 'one or more'}. Read its plugin's log."
        for name in sorted(nodes.keys() & resources.keys())
        for resource, count in resources[name].items()
        if not _is_enough(offered := advertised(nodes[name], resource), count)
    ]


def advertised(node: Object, resource: str) -> int:
    """How many of a resource the node offers. A name that ends in a slash counts all of that domain."""
    offered = node.get("status", {}).get("allocatable", {})
    names = [name for name in offered if resource in (name, name.partition("/")[0] + "/")]
    return sum(int(parse_quantity(offered[name])) for name in names)


def _is_enough(count: int, wanted: int | None) -> bool:
    return count > 0 if wanted is None else count == wanted


def _explain(cluster: Cluster, workload: Object, verdict: _Unfinished) -> str:
    metadata = workload["metadata"]
    refusal = condition(workload, "ReplicaFailure").get("message")
    causes = [why_stuck(cluster, pod) for pod in verdict.pods[:5]] or [refusal or last_warning(cluster, workload)]
    head = f"{workload['kind']} {metadata['namespace']}/{metadata['name']}: {verdict.summary}"
    return "\n  ".join([head, *filter(None, causes)])


def _unseen(workload: Object) -> _Unfinished | None:
    if workload.get("status", {}).get("observedGeneration", 0) < workload["metadata"]["generation"]:
        return _Unfinished("its controller has not seen it yet")
    return None


def _leaving(pod: Object) -> bool:
    return "deletionTimestamp" in pod["metadata"]


def _judge_daemon_set(cluster: Cluster, daemon_set: Object, asleep: set[str]) -> _Unfinished | None:
    if unseen := _unseen(daemon_set):
        return unseen
    pods = pods_of(cluster, daemon_set)
    awake = [pod for pod in pods if node_of(pod) not in asleep]
    starting = [pod for pod in awake if _leaving(pod) or not is_ready(pod)]
    missing = daemon_set["status"].get("desiredNumberScheduled", 0) - len({node_of(pod) for pod in pods})
    if starting or missing > 0:
        return _Unfinished(f"{len(starting) + max(missing, 0)} of its pods are not ready", starting)
    rolling = daemon_set["spec"]["updateStrategy"].get("rollingUpdate")
    if not rolling or not awake:
        return None
    current = _current_revision(cluster, daemon_set)
    outdated = [pod for pod in awake if pod["metadata"]["labels"].get(_REVISION_LABEL) != current]
    if not outdated:
        return None
    status = daemon_set["status"]
    proven = status.get("numberAvailable", 0) == status["numberReady"] >= len(awake)
    if proven and len(pods) - len(awake) >= _budget(rolling, len(pods)):
        # The sleepers' pods never become available and use up the rollout's budget, so the controller has stopped.
        # Going on by one pod, and only once all others have stayed ready, keeps a bad image to one node.
        metadata = outdated[0]["metadata"]
        cluster.delete(POD, metadata["name"], metadata["namespace"], uid=metadata["uid"])
    return _Unfinished(f"{len(outdated)} of its pods still run the old version")


def _budget(rolling: Object, pods: int) -> int:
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


def _judge_replicas(cluster: Cluster, workload: Object, asleep: set[str]) -> _Unfinished | None:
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
        return _Unfinished(f"{len(pods) - len(starting)} of {wanted} pods are ready", starting)
    return None


def _judge_job(cluster: Cluster, job: Object, asleep: set[str]) -> _Unfinished | None:
    if condition(job, "Complete").get("status") == "True":
        return None
    verdict = _Unfinished(condition(job, "Failed").get("message", "not complete"), pods_of(cluster, job))
    if condition(job, "Failed").get("status") == "True":
        raise MetalwakeError(_explain(cluster, job, verdict))
    return verdict


def _judge_pod(cluster: Cluster, pod: Object, asleep: set[str]) -> _Unfinished | None:
    if is_ready(pod) or pod["status"]["phase"] == "Succeeded" or node_of(pod) in asleep:
        return None
    return _Unfinished("not ready", [pod])


_JUDGES: dict[tuple[str, str], Callable[[Cluster, Object, set[str]], _Unfinished | None]] = {
    ("apps/v1", "DaemonSet"): _judge_daemon_set,
    ("apps/v1", "Deployment"): _judge_replicas,
    ("apps/v1", "StatefulSet"): _judge_replicas,
    ("batch/v1", "Job"): _judge_job,
    ("v1", "Pod"): _judge_pod,
}
