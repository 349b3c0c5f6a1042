"""One node's faults as they are stored, and how its conditions open and end them. Nothing here does I/O."""

from __future__ import annotations

import re
from datetime import datetime

import msgspec

from ..cluster.client import Object
from ..cluster.nodes import condition
from .conditions import CURES, FAULT_TYPES

FORMAT = 1
MOST_FAULTS = 20
MOST_WITH_EVIDENCE = 5
MOST_PODS = 20
TEXT_LIMIT = 500

_STALE = "(stale) "
_CUT = "..."
_OF_ONE_GPU = re.compile(r"GPU (?P<gpu>[0-9a-f]+:[0-9a-f]+:[0-9a-f.]+|#\d+)(?: \((?P<uuid>[^)]*)\))?: (?P<cause>.+)")


class Fault(msgspec.Struct, kw_only=True, omit_defaults=True):
    """Times are seconds since 1970."""

    number: int
    time: float
    kind: str
    """A condition's type, or a word of the caller's, such as "unreachable"."""
    gpu: str = ""
    """Its PCI slot. Empty for a fault of the driver or of the whole node."""
    uuid: str = ""
    causes: list[str] = []
    pods: list[str] = []
    boot_id: str = ""
    transition: str = ""
    """The condition's lastTransitionTime. After a reboot, the same one means that nothing new was reported."""
    ended: float | None = None
    ending: str = ""
    """How it was seen to end."""
    outcome: str = ""
    """What a repair made of it."""
    evidence: Object = {}
    no_evidence: str = ""
    """Why there is none."""
    announced: bool = False

    @property
    def is_open(self) -> bool:
        return self.ended is None

    @property
    def from_condition(self) -> bool:
        return self.kind in FAULT_TYPES

    @property
    def cause(self) -> str:
        return "; ".join(self.causes)

    @property
    def title(self) -> str:
        return f"{self.kind}{f' of GPU {self.gpu}' if self.gpu else ''}: {self.cause.rstrip('.')}"

    def end(self, now: float, ending: str) -> None:
        self.ended, self.ending = now, ending


class NodeFaults(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    node: str
    node_uid: str = ""
    node_version: int = 0
    """Of the newest Node that changed this record. An older one must not undo that."""
    faults: list[Fault] = []
    """Oldest first."""

    def open(self, time: float, kind: str, boot_id: str, gpu: str = "") -> Fault:
        number = max((fault.number for fault in self.faults), default=0) + 1
        self.faults.append(Fault(number=number, time=time, kind=kind, boot_id=boot_id, gpu=gpu))
        return self.faults[-1]

    def trim(self) -> None:
        """Drop faults to stay within the limits. Those that have ended go first, the oldest first."""
        ranked = sorted(self.faults, key=lambda fault: (fault.is_open, fault.number), reverse=True)
        for fault in [fault for fault in ranked if fault.evidence][MOST_WITH_EVIDENCE:]:
            fault.evidence, fault.no_evidence = {}, "It was dropped to make room for later faults."
        self.faults = sorted(ranked[:MOST_FAULTS], key=lambda fault: fault.number)


def boot_id_of(node: Object) -> str:
    return str(node.get("status", {}).get("nodeInfo", {}).get("bootID", ""))


def follow_conditions(record: NodeFaults, node: Object, now: float) -> None:
    """A condition that is Unknown or absent changes nothing: it shows neither a fault nor its end."""
    boot_id = boot_id_of(node)
    for kind in FAULT_TYPES:
        reported = condition(node, kind)
        standing = [fault for fault in record.faults if fault.kind == kind and fault.is_open]
        if reported.get("status") == "False":
            for fault in standing:
                fault.end(now, _ending(fault, boot_id))
        elif reported.get("status") == "True":
            _follow_problem(record, standing, reported, boot_id, now)


def _follow_problem(record: NodeFaults, standing: list[Fault], reported: Object, boot_id: str, now: float) -> None:
    transition, message = reported.get("lastTransitionTime") or "", reported.get("message") or ""
    # The kubelet tells of a new boot well before the detector is back to say how the GPUs are now.
    if any(fault.boot_id != boot_id and fault.transition == transition for fault in standing):
        return
    shown = _causes_by_gpu(message)
    for fault in standing:
        if fault.boot_id != boot_id and fault.gpu in shown:
            fault.end(now, "came back after a reboot")
        elif fault.boot_id != boot_id or not (fault.gpu in shown or message.endswith(_CUT)):
            fault.end(now, _ending(fault, boot_id))
        else:
            fault.transition = transition
    since = min(now, datetime.fromisoformat(transition).timestamp()) if transition else now
    by_gpu = {fault.gpu: fault for fault in standing if fault.is_open}
    for gpu, (uuid, causes) in shown.items():
        fault = by_gpu.get(gpu) or record.open(since, reported["type"], boot_id, gpu)
        fault.uuid, fault.transition = fault.uuid or uuid, transition
        for cause in causes:
            if cause not in fault.causes and len(fault.cause) < TEXT_LIMIT:
                fault.causes.append(cause[:TEXT_LIMIT])


def _ending(fault: Fault, boot_id: str) -> str:
    return "ended without a reboot" if fault.boot_id == boot_id else "gone after a reboot"


def without_cure(message: str) -> str:
    """The message without the advice that it begins with."""
    text = message.removeprefix(_STALE)
    for cure in CURES.values():
        text = text.removeprefix(f"{cure}. ")
    return text


def _causes_by_gpu(message: str) -> dict[str, tuple[str, list[str]]]:
    """Each GPU's UUID and causes, from the daemon's "CURE. GPU SLOT (UUID): CAUSE; ...". Other text applies to the
    whole node.
    """
    text = without_cure(message)
    parts = text.split("; ")
    if len(parts) > 1 and text.endswith(_CUT):
        parts.pop()
    found: dict[str, tuple[str, list[str]]] = {}
    for part in parts:
        match = _OF_ONE_GPU.fullmatch(part)
        gpu, uuid, cause = match.group("gpu", "uuid", "cause") if match else ("", "", part or "no cause was given")
        found.setdefault(gpu, (uuid or "", []))[1].append(cause)
    return found
