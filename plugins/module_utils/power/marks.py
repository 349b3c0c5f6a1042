"""What a shutdown by hand does to a Node, and how exactly that is undone. Both are edits for `edit_node`."""

from __future__ import annotations

import json

from ..cluster.client import Object
from ..errors import MetalwakeError
from ..names import SHUT_DOWN_ANNOTATION

_FORMAT = 1


def is_shut_down(node: Object) -> bool:
    return SHUT_DOWN_ANNOTATION in node["metadata"].get("annotations", {})


def mark_shut_down(node: Object) -> None:
    """Cordon the Node and put it out of the autoscaler's reach, noting whether the cordon is ours."""
    ours = _cordon_is_ours(node) or not node["spec"].get("unschedulable")
    node["metadata"]["annotations"][SHUT_DOWN_ANNOTATION] = json.dumps({"version": _FORMAT, "cordoned": ours})
    node["spec"]["unschedulable"] = True


def clear_shut_down(node: Object) -> None:
    if _cordon_is_ours(node):
        node["spec"].pop("unschedulable", None)
    node["metadata"]["annotations"].pop(SHUT_DOWN_ANNOTATION, None)


def _cordon_is_ours(node: Object) -> bool:
    try:
        mark = json.loads(node["metadata"]["annotations"][SHUT_DOWN_ANNOTATION])
        is_newer = mark["version"] > _FORMAT
    except (KeyError, TypeError, ValueError):
        return False  # There is no mark, or an admin wrote it by hand.
    if is_newer:
        raise MetalwakeError(f"{node['metadata']['name']} was shut down by a newer Metalwake. Upgrade this one.")
    return bool(mark.get("cordoned"))
