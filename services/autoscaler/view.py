"""A Node reduced to what the service decides by, and the marks that the service keeps on it."""

from __future__ import annotations

import sys
from collections.abc import Mapping

import msgspec

from ...plugins.module_utils import names
from ...plugins.module_utils.cluster.client import Object
from ...plugins.module_utils.cluster.holds import keep_awake_holds
from ...plugins.module_utils.cluster.nodes import condition, is_control_plane, is_ready, taints
from ...plugins.module_utils.cluster.quantity import parse_quantity
from ...plugins.module_utils.errors import MetalwakeError
from ...plugins.module_utils.gpu_health.conditions import FAULT_TYPES
from ...plugins.module_utils.power.holds import describe
from . import record
from .config import Taint
from .record import Record

SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
# Says why we set SCALE_DOWN_DISABLED, and so tells ours from an admin's.
STAYS_AWAKE_ANNOTATION = f"{names.PREFIX}/stays-awake"

_AUTOSCALER_TAINTS = (names.AUTOSCALER_HARD_TAINT, names.AUTOSCALER_SOFT_TAINT)
_AWAITS_CLOUD_CONTROLLER = "node.cloudprovider.kubernetes.io/uninitialized"
_STARTUP_TAINTS = (
    "node.kubernetes.io/network-unavailable",
    "node.cilium.io/agent-not-ready",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
)
# These come and go with the machine's state, so they say nothing of what it is like once it has booted.
_PASSING_TAINTS = (
    *_AUTOSCALER_TAINTS,
    names.GPU_FAULT_TAINT,
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "status-taint.cluster-autoscaler.kubernetes.io/",
    *_STARTUP_TAINTS,
)


class Marks(msgspec.Struct, frozen=True, kw_only=True):
    """All that the service ever writes to a Node."""

    record: Record | None = None
    provider_id: str = ""
    hard_taint: bool = False
    soft_taint: bool = False
    stale_taints: bool = False  # It is Ready, and still has Kubernetes' taints for a Node that is not.
    cordoned: bool = False
    stays_awake: str = ""


class View(msgspec.Struct, frozen=True, kw_only=True):
    exists: bool = True
    marks: Marks = Marks()
    unreadable: str = ""
    ready: bool = False
    starting: bool = False  # A taint that passes by itself still keeps pods away.
    life: str = ""  # Differs after a reboot, and after any spell of not being Ready.
    shut_down: bool = False
    standing_hold: str = ""
    admin_disabled_scale_down: bool = False
    awaits_provider_id: bool = False
    gpu_fault: bool = False
    labels: Mapping[str, str] = {}
    taints: tuple[Taint, ...] = ()  # Those that last.
    allocatable: Mapping[str, str] = {}  # With each device at its capacity, whether or not its plugin runs.
    devices: frozenset[str] = frozenset()
    working_devices: frozenset[str] = frozenset()


NO_NODE = View(exists=False)


def lasting_taints(node: Object) -> tuple[Taint, ...]:
    found = (Taint(taint["key"], taint["effect"], taint.get("value", "")) for taint in taints(node))
    return tuple(sorted(taint for taint in found if not taint.key.startswith(_PASSING_TAINTS)))


def _shared(texts: Mapping[str, str]) -> dict[str, str]:
    """Like machines repeat the same hundred strings. A thousand of them should keep one copy."""
    return {sys.intern(key): sys.intern(value) for key, value in texts.items()}


def _devices(resources: Mapping[str, str]) -> dict[str, str]:
    return {name: amount for name, amount in resources.items() if "/" in name and parse_quantity(amount) > 0}


def view_of(node: Object) -> View:
    annotations = node["metadata"].get("annotations") or {}
    spec, status = node.get("spec") or {}, node.get("status") or {}
    taint_keys = {taint["key"] for taint in taints(node)}
    stored, unreadable = None, ""
    try:
        stored = record.decode(annotations[record.ANNOTATION]) if record.ANNOTATION in annotations else None
    except MetalwakeError as error:
        unreadable = str(error)
    disabled = annotations.get(SCALE_DOWN_DISABLED) == "true"
    stays_awake = annotations.get(STAYS_AWAKE_ANNOTATION, "") if disabled else ""
    allocatable, devices = status.get("allocatable") or {}, _devices(status.get("capacity") or {})
    ready_since = condition(node, "Ready").get("lastTransitionTime")
    return View(
        marks=Marks(
            record=stored,
            provider_id=spec.get("providerID", ""),
            hard_taint=names.AUTOSCALER_HARD_TAINT in taint_keys,
            soft_taint=names.AUTOSCALER_SOFT_TAINT in taint_keys,
            stale_taints=is_ready(node) and not taint_keys.isdisjoint(names.UNREADY_TAINTS),
            cordoned=spec.get("unschedulable", False),
            stays_awake=stays_awake,
        ),
        unreadable=unreadable,
        ready=is_ready(node),
        starting=any(key.startswith(_STARTUP_TAINTS) for key in taint_keys),
        life=f"{status.get('nodeInfo', {}).get('bootID', '')}/{ready_since}",
        shut_down=names.SHUT_DOWN_ANNOTATION in annotations,
        standing_hold="it is a control-plane node" if is_control_plane(node) else describe(keep_awake_holds(node)),
        admin_disabled_scale_down=disabled and not stays_awake,
        awaits_provider_id=_AWAITS_CLOUD_CONTROLLER in taint_keys,
        gpu_fault=names.GPU_FAULT_TAINT in taint_keys
        or any(condition(node, one).get("status") == "True" for one in FAULT_TYPES),
        labels=_shared(node["metadata"].get("labels") or {}),
        taints=lasting_taints(node),
        allocatable=_shared({**allocatable, **devices}),
        devices=frozenset(devices),
        working_devices=frozenset(_devices(allocatable)),
    )


def put_marks(node: Object, marks: Marks, now: float) -> None:
    """Change `node` to carry `marks`, and nothing else about it."""
    annotations = node["metadata"].setdefault("annotations", {})
    spec = node.setdefault("spec", {})
    present = view_of(node).marks
    if marks.record:
        annotations[record.ANNOTATION] = record.encode(marks.record)
    else:
        annotations.pop(record.ANNOTATION, None)
    if marks.stays_awake:
        annotations.update({STAYS_AWAKE_ANNOTATION: marks.stays_awake, SCALE_DOWN_DISABLED: "true"})
    elif annotations.pop(STAYS_AWAKE_ANNOTATION, None) is not None:
        annotations.pop(SCALE_DOWN_DISABLED, None)
    if marks.provider_id != present.provider_id:
        spec["providerID"] = marks.provider_id
    if marks.cordoned != present.cordoned:
        spec["unschedulable"] = marks.cordoned
    if present.stale_taints and not marks.stale_taints:
        spec["taints"] = [taint for taint in taints(node) if taint["key"] not in names.UNREADY_TAINTS]
    if (marks.hard_taint, marks.soft_taint) != (present.hard_taint, present.soft_taint):
        wanted = dict(zip(_AUTOSCALER_TAINTS, (marks.hard_taint, marks.soft_taint), strict=True))
        spec["taints"] = [taint for taint in taints(node) if wanted.get(taint["key"], True)]
        if marks.hard_taint and not present.hard_taint:
            spec["taints"].append({"key": names.AUTOSCALER_HARD_TAINT, "value": str(int(now)), "effect": "NoSchedule"})
