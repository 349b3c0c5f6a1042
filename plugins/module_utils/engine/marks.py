"""What a record means for its Node. The record, the taints and the cordon change together, in one write."""

from __future__ import annotations

import json

from msgspec.structs import replace

from .. import names
from ..cluster.client import Object
from ..errors import MetalwakeError
from .claims import Want
from .formats import encode
from .node import FENCE, Marks, NodeView, is_fence
from .record import Cordon, Record, Step

_SHUT_DOWN_FORMAT = 1


def default_provider_id(name: str) -> str:
    return f"metalwake://{name}"


def taint_removal_pending(record: Record, node: NodeView) -> bool:
    """Whether the taints that the Node shows are left from before the machine was handed back to the scheduler."""
    return record.handed_back_at != (node.marks.record.handed_back_at if node.marks.record else 0)


def worth_storing(record: Record) -> Record | None:
    """Where no service looks after a machine, a module leaves only what the next module has to know."""
    unfinished = record.claims or record.runner or record.step in (Step.POWER_ON, Step.POWER_OFF)
    return record if record.managed or unfinished else None


def wanted_marks(name: str, record: Record, node: NodeView, *, cordon_again: bool) -> Marks:
    marks = shut_down_marks(record, node, cordon_again=cordon_again)
    if not record.managed:
        return replace(marks, record=worth_storing(record))
    if not record.in_service:
        # With this taint, Cluster Autoscaler counts a machine neither as broken nor as arrived.
        marks = replace(marks, hard_taint=True)
    elif taint_removal_pending(record, node):
        # Kubernetes lifts its own taints up to five seconds later. Cluster Autoscaler would see a machine that has
        # arrived and takes no pod, and wake another.
        cordoned = marks.cordoned and record.cordon is not Cordon.AUTOSCALER
        marks = replace(marks, hard_taint=False, soft_taint=False, outdated_taints=False, cordoned=cordoned)
    if record.sleeps and not marks.provider_id and not node.awaits_provider_id:
        marks = replace(marks, provider_id=default_provider_id(name))
    stays_awake = record.stays_awake if record.sleeps and not node.admin_disabled_scale_down else ""
    return replace(marks, record=record, stays_awake=stays_awake, fenced=record.fenced and not node.fenced_by_others)


def shut_down_marks(record: Record, node: NodeView, *, cordon_again: bool) -> Marks:
    """A shutdown by hand cordons the Node, and notes whether the cordon is ours, so that it is undone exactly.

    A later uncordon is someone's decision. Only the start of another shutdown may `cordon_again`.
    """
    marks = node.marks
    if not record.shut_down:
        if marks.shut_down is None:
            return marks
        return replace(marks, shut_down=None, cordoned=not _cordon_is_ours(marks.shut_down) and marks.cordoned)
    if marks.shut_down is None or (cordon_again and record.want is Want.OFF and not marks.cordoned):
        text = json.dumps({"version": _SHUT_DOWN_FORMAT, "cordoned": not marks.cordoned})
        return replace(marks, shut_down=text, cordoned=True)
    return marks


def unmanaged_marks(node: NodeView) -> Marks:
    """What stays on a Node that the service no longer looks after."""
    marks = node.marks
    cordoned = marks.cordoned and not (marks.record and marks.record.cordon is Cordon.AUTOSCALER)
    return Marks(shut_down=marks.shut_down, provider_id=marks.provider_id, cordoned=cordoned)


def patch_for(node: NodeView, marks: Marks, now: float) -> Object:
    """A merge patch that gives the Node these marks. It succeeds only if nobody has changed the Node since `node`."""
    present = node.marks
    annotations: dict[str, str | None] = {}
    spec: Object = {}
    if marks.record != present.record:
        annotations[names.POWER_STATE_ANNOTATION] = encode(marks.record) if marks.record else None
    if marks.shut_down != present.shut_down:
        annotations[names.SHUT_DOWN_ANNOTATION] = marks.shut_down
    if marks.stays_awake != present.stays_awake:
        annotations[names.STAYS_AWAKE_ANNOTATION] = marks.stays_awake or None
        annotations[names.SCALE_DOWN_DISABLED] = "true" if marks.stays_awake else None
    if marks.provider_id != present.provider_id:
        spec["providerID"] = marks.provider_id
    if marks.cordoned != present.cordoned:
        spec["unschedulable"] = marks.cordoned or None
    keeps = {names.AUTOSCALER_HARD_TAINT: marks.hard_taint, names.AUTOSCALER_SOFT_TAINT: marks.soft_taint}
    keeps |= dict.fromkeys(names.UNREADY_TAINTS, marks.outdated_taints or not present.outdated_taints)
    taints = [taint for taint in node.taints if keeps.get(taint["key"], True)]
    if marks.hard_taint and not present.hard_taint:
        taints.append({"key": names.AUTOSCALER_HARD_TAINT, "value": str(int(now)), "effect": "NoSchedule"})
    if marks.fenced != present.fenced:
        taints = [*taints, FENCE] if marks.fenced else [taint for taint in taints if not is_fence(taint)]
    if taints != list(node.taints):
        spec["taints"] = taints
    return {"metadata": {"resourceVersion": str(node.version), "annotations": annotations}, "spec": spec}


def _cordon_is_ours(text: str) -> bool:
    try:
        mark = json.loads(text)
        is_newer = mark["version"] > _SHUT_DOWN_FORMAT
    except (KeyError, TypeError, ValueError):
        return False  # An admin wrote it by hand.
    if is_newer:
        raise MetalwakeError(
            "Its Node was marked as shut down by a newer Metalwake. Upgrade the collection and run site.yml."
        )
    return bool(mark.get("cordoned"))
