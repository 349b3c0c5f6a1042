"""What is wrong with a machine, by what its Node and its record show now."""

from __future__ import annotations

from collections.abc import Mapping

from ..cluster.quantity import parse_quantity
from ..engine.claims import MAINTENANCE
from ..engine.health import Fault
from ..engine.node import NodeView
from ..engine.record import Cordon, Failure, PowerState, Record, Step
from ..gpu_health.conditions import HARDWARE_FAULT
from ..gpu_health.faults import without_cure
from ..names import GPU_RESOURCE_DOMAINS
from .state import Cause, Kind


def symptom_of(node: NodeView, record: Record, promised: Mapping[str, str], *, awaits_gpus: bool) -> Cause | None:
    """What is wrong now, however briefly it has shown. `promised` has the devices that the config says it offers.

    A GPU that was offered in this boot does not count as missing when it disappears, because a restart of its device
    plugin looks the same.
    """
    if not node.exists or node.control_plane:
        return None
    if not node.has_booted_since(record):
        return None if is_at_rest(record) or record.operation else Cause(Kind.UNREACHABLE, "its Node is not Ready")
    if record.step is Step.POWER_OFF:
        return None
    if faults := sorted(node.health.faults, key=lambda fault: fault.type != HARDWARE_FAULT.type):
        return Cause(Kind.HARDWARE if faults[0].type == HARDWARE_FAULT.type else Kind.GPU, describe(faults[0]))
    never_came = (awaits_gpus or record.failure is Failure.DEVICES) and record.step is not Step.VERIFY
    if never_came and (absent := absent_gpus(node, record, promised)):
        return Cause(Kind.GPU_MISSING, f"it has booted without {', '.join(absent)}")
    return None


def absent_gpus(node: NodeView, record: Record, promised: Mapping[str, str]) -> list[str]:
    return [name for name in _expected_gpus(node, record, promised) if name not in node.working_devices]


def gpu_shortfall(node: NodeView, record: Record, promised: Mapping[str, str]) -> str:
    for name, expected in _expected_gpus(node, record, promised).items():
        if parse_quantity(found := node.working_counts.get(name, "0")) < parse_quantity(expected):
            return f"it offers {found} of {expected} {name}"
    return ""


def is_at_rest(record: Record) -> bool:
    """A machine that may sleep is not at fault for being silent, unless something shows that it is on."""
    return record.sleeps and record.power.state is not PowerState.ON


def describe(fault: Fault) -> str:
    return without_cure(fault.message).rstrip(".")


def who_has_it(node: NodeView, record: Record) -> str:
    """Why someone else seems to be working on the machine, and so may be the cause of its symptoms."""
    if record.shut_down:
        return "it was shut down by hand"
    if any(claim.owner.startswith(MAINTENANCE) for claim in record.claims):
        return "it is in maintenance"
    return "its Node is cordoned" if node.marks.cordoned and record.cordon is Cordon.ADMIN else ""


def _expected_gpus(node: NodeView, record: Record, promised: Mapping[str, str]) -> dict[str, str]:
    """A vendor's GPUs that show under a new name, as with MIG or time-slicing, were set up anew and are not judged."""
    known = promised or dict.fromkeys(record.devices, "1")
    new_names = node.working_devices - known.keys()
    domains = tuple(one for one in GPU_RESOURCE_DOMAINS.values() if not any(name.startswith(one) for name in new_names))
    return {name: count for name, count in sorted(known.items()) if name.startswith(domains) and count != "0"}
