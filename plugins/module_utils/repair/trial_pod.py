"""Runs the user's test pod on a machine that was repaired."""

from __future__ import annotations

import hashlib
from contextlib import suppress

from ..cluster.client import POD, ApiError, Cluster, Object
from ..cluster.pods import known_cause
from ..errors import MetalwakeError
from ..names import DEFAULT_NAMESPACE, TEST_RUN_ANNOTATION
from .situation import Report, Verdict


def look_after(cluster: Cluster, manifest: Object, node_name: str, run: str, limit: float) -> Report:
    """Start the pod of this `run` unless it exists, and say how it is doing. One that failed stays, for its log."""
    wanted = _pod(manifest, node_name, run, limit)
    name, namespace = wanted["metadata"]["name"], wanted["metadata"]["namespace"]
    pod = cluster.get(POD, name, namespace)
    if pod is None:
        cluster.create(POD, wanted, namespace)
        return Report(Verdict.NOT_STARTED, "it has just been created")
    annotations, status = pod["metadata"].get("annotations") or {}, pod.get("status", {})
    if TEST_RUN_ANNOTATION not in annotations:
        raise MetalwakeError(f"someone else's pod has the name {namespace}/{name}")
    if annotations[TEST_RUN_ANNOTATION] != run or pod["metadata"].get("deletionTimestamp"):
        _delete(cluster, pod)
        return Report(Verdict.NOT_STARTED, "the last one has not ended yet")
    if status.get("phase") == "Succeeded":
        _delete(cluster, pod)
        return Report(Verdict.DONE)
    containers = [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]
    has_run = any(map(_has_run, containers))
    detail = f"{namespace}/{name}: {known_cause(pod).strip() or status.get('phase', 'Pending')}"[:200]
    if status.get("phase") == "Failed" and has_run:
        return Report(Verdict.FAILED, detail)
    return Report(Verdict.RUNNING if has_run else Verdict.NOT_STARTED, detail)


def _has_run(container: Object) -> bool:
    """With a wrong command, a container is reported as terminated although it never started."""
    reason = container.get("state", {}).get("terminated", {}).get("reason")
    return bool(container.get("containerID")) and reason not in ("StartError", "ContainerCannotRun")


def _pod(manifest: Object, node_name: str, run: str, limit: float) -> Object:
    """The pod sets nodeName, so it bypasses the taints that keep other pods away."""
    metadata, spec = manifest.get("metadata") or {}, manifest["spec"]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": f"metalwake-test-{hashlib.sha256(node_name.encode()).hexdigest()[:12]}",
            "namespace": metadata.get("namespace") or DEFAULT_NAMESPACE,
            "labels": metadata.get("labels") or {},
            "annotations": {**(metadata.get("annotations") or {}), TEST_RUN_ANNOTATION: run},
        },
        "spec": {
            "activeDeadlineSeconds": 2 * int(limit) + 60,
            **spec,
            "nodeName": node_name,
            "restartPolicy": "Never",
            "tolerations": [*(spec.get("tolerations") or []), {"operator": "Exists"}],
        },
    }


def _delete(cluster: Cluster, pod: Object) -> None:
    metadata = pod["metadata"]
    with suppress(ApiError):
        body = {"preconditions": {"uid": metadata["uid"]}}
        cluster.request("DELETE", POD.path(metadata["name"], metadata["namespace"]), body=body)
