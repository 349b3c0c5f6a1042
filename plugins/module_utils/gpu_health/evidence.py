"""The details of a fault that a reboot erases.

They leave the node as a line of the daemon's log, so its pod needs no token.
"""

from __future__ import annotations

import json

from ..cluster.client import POD, Cluster, Object
from ..cluster.nodes import is_ready
from ..errors import MetalwakeError
from ..names import APP_LABEL, GPU_HEALTH_APP
from .conditions import EVIDENCE_LIMIT, EVIDENCE_MARK, HEALTH_CONTAINER

# The log comes through the kubelet of a machine that may hang, and a repair waits for it.
_TIMEOUT_SECONDS = 2
_LINES = 200


class NoLog(MetalwakeError):
    """There is no log to read, so another try would not help."""


def read_evidence(cluster: Cluster, namespace: str, node: Object) -> list[Object]:
    """What the node's daemon has logged lately, newest first."""
    if not is_ready(node):
        raise NoLog("The Node was not Ready.")
    on_node = f"spec.nodeName={node['metadata']['name']}"
    pods = cluster.list(POD, namespace, labels=f"{APP_LABEL}={GPU_HEALTH_APP}", fields=on_node)
    if not pods:
        raise NoLog(f"The node had no {GPU_HEALTH_APP} pod.")
    newest = max(pods, key=lambda pod: pod["metadata"]["creationTimestamp"])
    path = POD.path(newest["metadata"]["name"], namespace, "log")
    log = cluster.read_text(path, {"container": HEALTH_CONTAINER, "tailLines": _LINES}, _TIMEOUT_SECONDS)
    return [found for line in reversed(log.splitlines()) if (found := _parse(line))]


def _parse(line: str) -> Object | None:
    text = line.partition(EVIDENCE_MARK)[2]
    try:
        found = json.loads(text, parse_constant=str) if len(text) <= EVIDENCE_LIMIT else None
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) and isinstance(found.get("conditions"), list) else None
