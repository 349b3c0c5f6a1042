"""Which pods a workload has, and why one of them is not running."""

from __future__ import annotations

from .client import EVENT, POD, Cluster, Object
from .nodes import condition


def pods_of(cluster: Cluster, workload: Object) -> list[Object]:
    selector = workload["spec"]["selector"]
    terms = [f"{key}={value}" for key, value in selector.get("matchLabels", {}).items()]
    for term in selector.get("matchExpressions", []):
        key, values = term["key"], ",".join(term.get("values", []))
        forms = {"In": f"{key} in ({values})", "NotIn": f"{key} notin ({values})", "Exists": key}
        terms.append(forms.get(term["operator"], f"!{key}"))
    return cluster.list(POD, workload["metadata"]["namespace"], labels=",".join(terms))


def node_of(pod: Object) -> str:
    """The pod's node, which a DaemonSet names in an affinity until the pod is bound."""
    affinity = pod["spec"].get("affinity", {}).get("nodeAffinity", {})
    terms = affinity.get("requiredDuringSchedulingIgnoredDuringExecution", {}).get("nodeSelectorTerms", [])
    named = (field["values"][0] for term in terms for field in term.get("matchFields", []))
    return str(pod["spec"].get("nodeName") or next(named, ""))


def why_stuck(cluster: Cluster, pod: Object) -> str:
    place = f" on {node_of(pod)}" if node_of(pod) else ""
    return f"pod {pod['metadata']['name']}{place}: {known_cause(pod) or last_warning(cluster, pod) or 'not ready yet'}"


def last_warning(cluster: Cluster, obj: Object) -> str:
    metadata = obj["metadata"]
    events = cluster.list(EVENT, metadata.get("namespace"), fields=f"involvedObject.uid={metadata['uid']},type=Warning")
    latest = max(events, key=lambda event: event.get("lastTimestamp") or "", default=None)
    return describe_event(latest or {})


def describe_event(event: Object) -> str:
    """Either part may be missing."""
    return ": ".join(filter(None, (event.get("reason"), event.get("message"))))


def known_cause(pod: Object) -> str:
    """The cause that the pod's own status gives. Empty for a pod that may merely be starting."""
    status = pod.get("status", {})
    if pod["metadata"].get("deletionTimestamp"):
        return "still terminating"
    scheduled = condition(pod, "PodScheduled")
    if scheduled.get("status") == "False":
        return f"{scheduled.get('reason')}: {scheduled.get('message')}"
    for container in [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]:
        waiting = container["state"].get("waiting", {})
        ended = container["state"].get("terminated") or container.get("lastState", {}).get("terminated") or {}
        # A container that went down with its machine ends for the reason Unknown.
        if ended.get("exitCode") and ended.get("reason") != "Unknown" and not container["ready"]:
            log = ended.get("message", "").strip()
            return f"container {container['name']} exited with {ended['exitCode']} ({ended.get('reason')}). {log}"
        if waiting.get("reason") not in (None, "ContainerCreating", "PodInitializing"):
            return f"container {container['name']}: {waiting['reason']}: {waiting.get('message', '')}"
    return str(status.get("message", ""))
