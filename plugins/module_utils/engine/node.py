"""A Node reduced to what the engine decides by."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Literal

import msgspec

from .. import names
from ..cluster.client import Object
from ..cluster.holds import keep_awake_holds
from ..cluster.identity import Identity, boot_id_of, identity_of
from ..cluster.nodes import condition, is_control_plane, is_ready, taints
from ..cluster.quantity import parse_quantity
from ..cluster.reservations import reservation_texts
from ..errors import MetalwakeError
from ..gpu_health.conditions import FAULT_TYPES
from ..power.holds import describe
from .formats import decode
from .health import Health, health_of
from .record import Record

FENCE = {"key": names.OUT_OF_SERVICE_TAINT, "value": "metalwake", "effect": "NoExecute"}
_AWAITS_CLOUD_CONTROLLER = "node.cloudprovider.kubernetes.io/uninitialized"
_STARTUP_TAINTS = (
    "node.kubernetes.io/network-unavailable",
    "node.cilium.io/agent-not-ready",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
)
# These come and go with the machine's state, so they say nothing of what it is like once it has booted.
_PASSING_TAINTS = (
    names.AUTOSCALER_HARD_TAINT,
    names.AUTOSCALER_SOFT_TAINT,
    names.GPU_FAULT_TAINT,
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "status-taint.cluster-autoscaler.kubernetes.io/",
    *_STARTUP_TAINTS,
)


class Taint(msgspec.Struct, frozen=True, order=True, forbid_unknown_fields=True):
    key: str
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    value: str = ""


class Marks(msgspec.Struct, frozen=True, kw_only=True):
    """All that the engine ever writes to a Node."""

    record: Record | None = None
    shut_down: str | None = None  # The annotation's text.
    provider_id: str = ""
    hard_taint: bool = False
    soft_taint: bool = False
    # The Node is Ready, but still has the taints that Kubernetes gives to a Node that is not.
    outdated_taints: bool = False
    cordoned: bool = False
    stays_awake: str = ""
    fenced: bool = False


class NodeView(msgspec.Struct, frozen=True, kw_only=True):
    uid: str = ""
    version: int = 0
    identity: Identity = Identity()
    marks: Marks = Marks()
    unreadable: str = ""  # Why its record cannot be used.
    boot_id: str = ""
    ready_id: str = ""  # Empty unless it is Ready. It differs after a reboot, and after any spell of not being Ready.
    starting: bool = False  # A temporary taint still keeps pods away.
    standing_hold: str = ""
    keep_awake: bool = False
    reservations: Mapping[str, str] = {}  # The annotations' texts, by owner.
    admin_disabled_scale_down: bool = False
    awaits_provider_id: bool = False
    fenced_by_others: bool = False
    control_plane: bool = False
    gpu_fault: bool = False
    health: Health = Health()
    repaired: str = ""  # The annotation's text.
    labels: Mapping[str, str] = {}
    taints: tuple[Object, ...] = ()
    allocatable: Mapping[str, str] = {}  # Each device counts at its capacity, whether or not its plugin runs.
    devices: frozenset[str] = frozenset()
    working_devices: frozenset[str] = frozenset()
    working_counts: Mapping[str, str] = {}

    @property
    def exists(self) -> bool:
        return bool(self.uid)

    @property
    def ready(self) -> bool:
        return bool(self.ready_id)

    @property
    def shut_down(self) -> bool:
        return self.marks.shut_down is not None

    def has_booted_since(self, record: Record) -> bool:
        """Whether the Node is Ready, and that status is not left over from before a power-off."""
        return self.ready_id not in ("", record.ready_id_at_power_off)

    @property
    def lasting_taints(self) -> tuple[Taint, ...]:
        lasting = (taint for taint in self.taints if not taint["key"].startswith(_PASSING_TAINTS))
        return tuple(sorted(Taint(taint["key"], taint["effect"], taint.get("value", "")) for taint in lasting))


NO_NODE = NodeView()


def is_fence(taint: Object) -> bool:
    return FENCE.items() <= taint.items()


def version_of(obj: Object) -> int:
    return int(obj["metadata"].get("resourceVersion", 0))


def record_in(obj: Object, where: str) -> tuple[Record | None, str]:
    """The record in an object's annotation, or why that cannot be read."""
    text = (obj["metadata"].get("annotations") or {}).get(names.POWER_STATE_ANNOTATION)
    try:
        return (None if text is None else decode(text, where)), ""
    except MetalwakeError as error:
        return None, str(error)


def view_of(node: Object) -> NodeView:
    metadata, spec, status = node["metadata"], node.get("spec") or {}, node.get("status") or {}
    annotations = metadata.get("annotations") or {}
    taint_keys = {taint["key"] for taint in taints(node)}
    record, unreadable = record_in(node, f"Its annotation {names.POWER_STATE_ANNOTATION}")
    disabled = annotations.get(names.SCALE_DOWN_DISABLED) == "true"
    stays_awake = annotations.get(names.STAYS_AWAKE_ANNOTATION, "") if disabled else ""
    allocatable, devices = status.get("allocatable") or {}, _devices(status.get("capacity") or {})
    ready, fenced, working = is_ready(node), any(map(is_fence, taints(node))), _devices(allocatable)
    return NodeView(
        uid=metadata.get("uid") or metadata["name"],
        version=version_of(node),
        identity=identity_of(node),
        marks=Marks(
            record=record,
            shut_down=annotations.get(names.SHUT_DOWN_ANNOTATION),
            provider_id=spec.get("providerID", ""),
            hard_taint=names.AUTOSCALER_HARD_TAINT in taint_keys,
            soft_taint=names.AUTOSCALER_SOFT_TAINT in taint_keys,
            outdated_taints=ready and not taint_keys.isdisjoint(names.UNREADY_TAINTS),
            cordoned=spec.get("unschedulable", False),
            stays_awake=stays_awake,
            fenced=fenced,
        ),
        unreadable=unreadable,
        boot_id=boot_id_of(node),
        ready_id=f"{boot_id_of(node)}/{condition(node, 'Ready').get('lastTransitionTime')}" if ready else "",
        starting=any(key.startswith(_STARTUP_TAINTS) for key in taint_keys),
        standing_hold="it is a control-plane node" if is_control_plane(node) else describe(keep_awake_holds(node)),
        keep_awake=bool(keep_awake_holds(node)),
        reservations=reservation_texts(annotations),
        admin_disabled_scale_down=disabled and not stays_awake,
        awaits_provider_id=_AWAITS_CLOUD_CONTROLLER in taint_keys,
        fenced_by_others=names.OUT_OF_SERVICE_TAINT in taint_keys and not fenced,
        control_plane=is_control_plane(node),
        health=health_of(node),
        repaired=annotations.get(names.REPAIRED_ANNOTATION, "").strip(),
        gpu_fault=names.GPU_FAULT_TAINT in taint_keys
        or any(condition(node, one).get("status") == "True" for one in FAULT_TYPES),
        labels=_shared(metadata.get("labels") or {}),
        taints=tuple(taints(node)),
        allocatable=_shared({**allocatable, **devices}),
        devices=frozenset(devices),
        working_devices=frozenset(working),
        working_counts=_shared(working),
    )


def _shared(texts: Mapping[str, str]) -> dict[str, str]:
    """Similar machines repeat the same hundred strings. Interning lets a thousand of them share one copy."""
    return {sys.intern(key): sys.intern(value) for key, value in texts.items()}


def _devices(resources: Mapping[str, str]) -> dict[str, str]:
    return {name: amount for name, amount in resources.items() if "/" in name and parse_quantity(amount) > 0}
