"""What a Node's conditions say of its GPUs."""

from __future__ import annotations

import msgspec

from ..cluster.client import Object
from ..cluster.nodes import condition
from ..gpu_health.conditions import FAULT_TYPES, STALE

_LONGEST_MESSAGE = 200


class Fault(msgspec.Struct, frozen=True):
    type: str
    message: str
    since: str


class Health(msgspec.Struct, frozen=True):
    faults: tuple[Fault, ...] = ()
    unreported: bool = False  # The Node's GPUs are monitored, but there is no current report on them.


_CLEAN = Health()


def health_of(node: Object) -> Health:
    """Conditions outlive a boot. Only those that were written since the Node became Ready count."""
    ready_since = str(condition(node, "Ready").get("lastTransitionTime") or "")
    found = [one for name in FAULT_TYPES if (one := condition(node, name))]
    current = [one for one in found if _written_at(one) >= ready_since and one.get("status") != "Unknown"]
    faults = tuple(
        Fault(one["type"], (one.get("message") or one["type"])[:_LONGEST_MESSAGE], str(one.get("lastTransitionTime")))
        for one in current
        if one.get("status") == "True"
    )
    unreported = len(current) < len(found) or condition(node, STALE.type).get("status") == "True"
    return Health(faults, unreported) if faults or unreported else _CLEAN


def _written_at(found: Object) -> str:
    return max(str(found.get(stamp) or "") for stamp in ("lastHeartbeatTime", "lastTransitionTime"))
