"""The annotation that a maintenance keeps on its Node: what it found, which run has the machine, and how far it got.

The note and the cordon come and go in one write, so a cordon is never left without its reason.
"""

from __future__ import annotations

from enum import StrEnum
from typing import NamedTuple

import msgspec

from ..cluster.client import Object
from ..errors import MetalwakeError
from ..names import MAINTENANCE_ANNOTATION, SHUT_DOWN_ANNOTATION
from .claims import SHUT_DOWN
from .marks import shut_down_marks
from .node import Marks, NodeView
from .record import Cordon, Power, Record

_FORMAT = 1


class Found(StrEnum):
    ON = "on"
    ASLEEP = "asleep"
    SHUT_DOWN = "shut-down"


class Holder(msgspec.Struct, frozen=True):
    """One run of Ansible, for one of its hosts."""

    controller: str
    pid: int
    scope: str = ""  # A process ID names the same process only within the same scope.
    host: str = ""


class MaintenanceNote(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    version: int = _FORMAT
    # The state in which the first run found the machine. A later run keeps these.
    found: Found
    was_cordoned: bool
    devices: dict[str, int] = {}
    had_gpu_fault: bool = False

    holder: Holder
    until: float = 0  # Until then, no other run may have the machine.
    stage: str = ""
    failure: str = ""


class MaintenanceSummary(NamedTuple):
    state: str
    text: str
    problem: str = ""
    fix: str = ""


def read_note(node: Object) -> MaintenanceNote | None:
    text = (node["metadata"].get("annotations") or {}).get(MAINTENANCE_ANNOTATION)
    if text is None:
        return None
    where = f"The annotation {MAINTENANCE_ANNOTATION} of the Node {node['metadata']['name']}"
    try:
        header = msgspec.json.decode(text, type=dict)
        if isinstance(version := header.get("version"), int) and version > _FORMAT:
            raise MetalwakeError(f"{where} is from a newer Metalwake. Upgrade the collection.")
        return msgspec.convert(header, MaintenanceNote)
    except msgspec.DecodeError as error:
        raise MetalwakeError(f"{where} cannot be read ({error}). Remove it.") from error


def put_note(node: Object, note: MaintenanceNote) -> None:
    node["metadata"]["annotations"][MAINTENANCE_ANNOTATION] = msgspec.json.encode(note).decode()
    _set_cordon(node, cordoned=True)


def remove_note(node: Object, note: MaintenanceNote) -> None:
    del node["metadata"]["annotations"][MAINTENANCE_ANNOTATION]
    _set_cordon(node, cordoned=note.was_cordoned and bool(node["spec"].get("unschedulable")))


def has_admins_cordon(node: NodeView) -> bool:
    """Whether the Node is cordoned by someone other than a shutdown by hand or Cluster Autoscaler."""
    once_woken = shut_down_marks(Record(power=Power()), node, cordon_again=False)
    return once_woken.cordoned and not (node.marks.record and node.marks.record.cordon is Cordon.AUTOSCALER)


def how_to_go_on(host: str) -> str:
    return (
        "Run the maintain playbook again to go on. "
        f"To hand the machine back as it is, run it with -e target={host} -e maintain_hand_back=true."
    )


def summarize_maintenance(node: Object, now: float) -> MaintenanceSummary | None:
    try:
        note = read_note(node)
    except MetalwakeError as error:
        return MaintenanceSummary(
            "unreadable", "in maintenance", "The state of its maintenance is unknown.", str(error)
        )
    if note is None:
        return None
    fix = how_to_go_on(note.holder.host or node["metadata"]["name"])
    if note.failure:
        return MaintenanceSummary("failed", "its maintenance failed", f"Its maintenance failed: {note.failure}.", fix)
    if note.until <= now:
        problem = f"Its maintenance stopped while {note.stage}, and it is still cordoned."
        return MaintenanceSummary("stopped", "its maintenance stopped", problem, fix)
    return MaintenanceSummary("running", f"in maintenance: {note.stage}")


def _set_cordon(node: Object, *, cordoned: bool) -> None:
    """A machine that was shut down by hand stays cordoned, and its mark says whether `wake` is to undo that."""
    annotations = node["metadata"]["annotations"]
    if SHUT_DOWN_ANNOTATION in annotations:
        shut_down = Record(power=Power(), claims=(SHUT_DOWN,))
        marks = shut_down_marks(shut_down, NodeView(marks=Marks(cordoned=cordoned)), cordon_again=False)
        annotations[SHUT_DOWN_ANNOTATION], cordoned = marks.shut_down, marks.cordoned
    if cordoned:
        node["spec"]["unschedulable"] = True
    else:
        node["spec"].pop("unschedulable", None)
