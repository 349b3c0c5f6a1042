"""How a maintenance finds a machine, and whether the machine is as good afterwards."""

from __future__ import annotations

from collections.abc import Mapping

from ..cluster.client import Object
from ..cluster.quantity import parse_quantity
from ..power.control import PowerReading
from .maintenance_note import Found, Holder, MaintenanceNote, has_admins_cordon
from .node import NodeView, view_of
from .record import PowerState, Record, Step
from .state import Result


def is_seen_off(reading: PowerReading | Result, node: NodeView, record: Record) -> bool:
    """A probe of a wrong address gets silence too, so silence counts only if the kubelet is also silent."""
    return reading is PowerReading.SWITCH_OFF or (reading is PowerReading.SILENT and not node.has_booted_since(record))


def first_note(node: Object, holder: Holder, *, is_off: bool) -> MaintenanceNote:
    """The Node may be newer than the probe that found the machine off.

    A machine that is being switched counts as already switched.
    """
    view = view_of(node)
    record = view.marks.record
    step = record.step if record else None
    is_off = is_off or bool(record and record.power.state is PowerState.OFF and not view.has_booted_since(record))
    asleep = step is Step.POWER_OFF or (is_off and step is not Step.POWER_ON)
    # A device plugin that ended before the power-off has left a count of 0. The view has the capacity instead.
    devices = {*view.devices, *(record.devices if record and not record.in_service else ())}
    return MaintenanceNote(
        found=Found.ASLEEP if asleep else Found.ON,
        was_cordoned=has_admins_cordon(view),
        devices={name: _working(node, name) or max(1, _count(view.allocatable, name)) for name in sorted(devices)},
        had_gpu_fault=view.gpu_fault,
        holder=holder,
    )


def _working(node: Object, device: str) -> int:
    return _count(node["status"].get("allocatable") or {}, device)


def _count(resources: Mapping[str, str], device: str) -> int:
    return int(parse_quantity(resources.get(device, "0")))


def shows_other_boot(node: NodeView, boot_id: str) -> str:
    return "" if node.boot_id == boot_id else "its kubelet has not reported this boot"


def what_is_worse(node: Object, note: MaintenanceNote) -> str:
    view = view_of(node)
    if not view.ready or view.starting or view.marks.outdated_taints:
        return "its Node is not ready for pods"
    counts = ((name, _working(node, name), before) for name, before in note.devices.items())
    if missing := [f"{count} of its {before} {name}" for name, count, before in counts if count < before]:
        return f"it has {' and '.join(missing)}"
    return "it has a GPU fault" if view.gpu_fault and not note.had_gpu_fault else ""
