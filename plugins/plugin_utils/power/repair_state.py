"""What the roles need to know of a repair that is under way. It needs msgspec, so import it inside a task."""

from __future__ import annotations

from ...module_utils.engine.claims import Want
from ...module_utils.engine.node import NodeView
from ...module_utils.engine.record import Step


def why_closed(node: NodeView) -> str:
    """Why a repair keeps pods from the machine. Empty if none does."""
    claims = node.marks.record.claims if node.marks.record else ()
    return next((one.reason for one in claims if one.owner == "repair" and one.want is not Want.ON), "")


def is_power_cycling(node: NodeView) -> bool:
    record = node.marks.record
    return bool(record and why_closed(node) and record.step in (Step.POWER_OFF, Step.POWER_ON))


def is_closed_but_up(node: NodeView) -> bool:
    """Its Node carries a sleeper's taint, and yet the host can be visited."""
    record = node.marks.record
    return bool(record and why_closed(node) and not record.operation and node.has_booted_since(record))
