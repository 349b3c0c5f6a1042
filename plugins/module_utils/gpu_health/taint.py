"""The NoSchedule taint of a node with a GPU fault."""

from __future__ import annotations

from ..cluster.client import Object
from ..cluster.nodes import condition, taints
from ..names import GPU_FAULT_TAINT
from .conditions import FAULT_TYPES


def is_tainted(node: Object) -> bool:
    return any(taint["key"] == GPU_FAULT_TAINT for taint in taints(node))


def should_be_tainted(node: Object) -> bool:
    """Unknown changes nothing: it is no evidence of a fault, nor of its end."""
    statuses = {condition(node, fault).get("status") for fault in FAULT_TYPES}
    return "True" in statuses or ("Unknown" in statuses and is_tainted(node))


def set_taint(node: Object, wanted: bool) -> None:
    if wanted != is_tainted(node):
        others = [taint for taint in taints(node) if taint["key"] != GPU_FAULT_TAINT]
        ours = [{"key": GPU_FAULT_TAINT, "effect": "NoSchedule"}] if wanted else []
        node["spec"]["taints"] = [*others, *ours]
