"""What the roles need to know of a repair that is under way. It needs msgspec, so import it inside a task."""

from __future__ import annotations

from ...module_utils.engine.claims import ClaimStatus, Want
from ...module_utils.engine.node import NodeView
from ...module_utils.engine.record import Step
from ...module_utils.repair.state import OWNER, STEP_OWNER, Stage, repair_of


def why_closed(node: NodeView) -> str:
    """The fault for which a repair keeps pods from the machine. Empty if none does."""
    record = node.marks.record
    if record is None or (claim := record.claim_of(OWNER)) is None:
        return ""
    cause = repair_of(record).cause
    return cause.text if cause else claim.reason


def is_restarting(node: NodeView) -> bool:
    """A repair may have switched it off. If it came back while the service was down, its record does not say so."""
    record = node.marks.record
    if record is None or (step := record.claim_of(STEP_OWNER)) is None:
        return False
    is_back = node.has_booted_since(record) and node.boot_id != step.boot_id
    return step.acted and step.status is ClaimStatus.OPEN and not is_back


def may_be_visited(node: NodeView, *, awaits_gpus: bool) -> bool:
    """Whether to read a host although a repair or an exclusive reservation has given its Node a sleeper's taint.

    With `awaits_gpus`, it is not read while the repair goes on, because a GPU that the repair should bring back would
    be forgotten.
    """
    record = node.marks.record
    if record is None or record.step not in (None, Step.DRAIN) or not node.has_booted_since(record):
        return False
    if not why_closed(node):
        return record.want is Want.PRIVATE
    return not awaits_gpus or repair_of(record).stage is Stage.NEEDS_PERSON
