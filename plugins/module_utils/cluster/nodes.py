"""Reading and editing Node objects."""

from __future__ import annotations

import copy
from collections.abc import Callable

from ..names import AUTOSCALER_HARD_TAINT, SHUT_DOWN_ANNOTATION
from .client import NODE, ApiError, Cluster, Object

_CONTROL_PLANE_LABELS = (
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/controlplane",
    "node-role.kubernetes.io/master",
    "node-role.kubernetes.io/etcd",
    "node.kubernetes.io/microk8s-controlplane",
)
_EDIT_ATTEMPTS = 8


def condition(obj: Object, condition_type: str) -> Object:
    """One of the object's status conditions, or an empty one."""
    conditions = obj.get("status", {}).get("conditions") or []
    return next((found for found in conditions if found["type"] == condition_type), {})


def is_ready(obj: Object) -> bool:
    return condition(obj, "Ready").get("status") == "True"


def is_awake(node: Object) -> bool:
    # A Node stays Ready for most of a minute after its machine went off, but this annotation or taint is set before
    # that.
    shut_down = SHUT_DOWN_ANNOTATION in node["metadata"].get("annotations", {})
    put_to_sleep = any(taint["key"] == AUTOSCALER_HARD_TAINT for taint in taints(node))
    return is_ready(node) and not shut_down and not put_to_sleep


def is_control_plane(node: Object) -> bool:
    """Whether the node runs the control plane or etcd, by the labels that the usual distributions set."""
    return any(label in node["metadata"].get("labels", {}) for label in _CONTROL_PLANE_LABELS)


def internal_address(node: Object) -> str | None:
    addresses = node.get("status", {}).get("addresses") or []
    return next((str(entry["address"]) for entry in addresses if entry["type"] == "InternalIP"), None)


def taints(node: Object) -> list[Object]:
    return list(node.get("spec", {}).get("taints") or [])


def edit_node(cluster: Cluster, name: str, edit: Callable[[Object], object]) -> Object:
    """Let `edit` change a fresh copy's labels, annotations or spec, and store what changed. Returns the Node.

    Taints are one list that is replaced whole, so the write succeeds only if nobody else wrote since the read.
    """
    attempts_left = _EDIT_ATTEMPTS
    while True:
        before = cluster.request("GET", NODE.path(name))
        before["metadata"].setdefault("labels", {})
        before["metadata"].setdefault("annotations", {})
        after = copy.deepcopy(before)
        edit(after)
        patch = _merge_patch(before, after)
        if not patch:
            return before
        patch.setdefault("metadata", {})["resourceVersion"] = before["metadata"]["resourceVersion"]
        try:
            return cluster.patch(NODE, name, patch)
        except ApiError as error:
            attempts_left -= 1
            if error.status != 409 or not attempts_left:
                raise


def merge_into(target: Object, patch: Object) -> None:
    """Apply a JSON merge patch."""
    for key, value in patch.items():
        if value is None:
            target.pop(key, None)
        elif isinstance(value, dict):
            merge_into(target.setdefault(key, {}), value)
        else:
            target[key] = value


def _merge_patch(before: Object, after: Object) -> Object:
    patch: Object = dict.fromkeys(before.keys() - after.keys())
    for key, value in after.items():
        old = before.get(key)
        if value != old:
            patch[key] = _merge_patch(old, value) if isinstance(old, dict) and isinstance(value, dict) else value
    return patch
