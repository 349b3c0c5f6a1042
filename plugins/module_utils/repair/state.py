"""What is remembered of a machine's repairs. It is a note in the machine's record."""

from __future__ import annotations

from enum import StrEnum

import msgspec

from ..engine.claims import REPAIR_STEP
from ..engine.record import Note, Record

OWNER = "repair"  # The owner of the note, and of the claim that keeps pods off the machine.
STEP_OWNER = REPAIR_STEP


class Stage(StrEnum):
    NONE = ""
    WAITING = "waiting"
    REBOOTING = "rebooting"
    POWER_CYCLING = "power-cycling"
    VERIFYING = "verifying"
    PROBATION = "probation"
    NEEDS_PERSON = "needs-person"


class Way(StrEnum):
    REBOOT = "reboot"
    POWER_CYCLE = "power cycle"


class Kind(StrEnum):
    GPU = "gpu"  # A restart may cure it.
    HARDWARE = "hardware"
    GPU_MISSING = "gpu-missing"
    UNREACHABLE = "unreachable"


class Cause(msgspec.Struct, frozen=True):
    kind: Kind
    text: str


class Repair(msgspec.Struct, kw_only=True, rename="camel", omit_defaults=True):
    """Times are Unix seconds."""

    attempts: tuple[float, ...] = ()  # Includes those of earlier repairs, until they leave the window.
    gpus_seen_in: str = ""  # The last boot in which its GPUs were offered.
    stage: Stage = Stage.NONE
    since: float = 0  # When this stage began.
    began: float = 0
    cause: Cause | None = None
    closed: bool = False
    tried: tuple[Way, ...] = ()
    refused: tuple[Way, ...] = ()  # These ways turned out not to be possible, so they were not counted.
    boot_id: str = ""  # The boot in which this stage began.
    setback: str = ""  # Why the last attempt did not help, or could not be made.
    waits_for: str = ""
    delays: int = 0  # How often in a row a hold or a drain has put the attempt off.
    not_before: float = 0
    test_failed: bool = False  # If true, the machine is not healthy, although no fault shows.
    vouched_for: bool = False  # A person has handed it back, and may have taken a GPU out.
    drained: bool = False  # It was drained after the repair gave up.

    @property
    def ticket(self) -> str:
        """The value that a person sets to hand the machine back. The value of an earlier repair does not work."""
        return str(int(self.since))

    @property
    def is_hardware(self) -> bool:
        return self.cause is not None and self.cause.kind is Kind.HARDWARE

    def awaits_gpus(self, boot_id: str) -> bool:
        return self.gpus_seen_in not in ("", boot_id)

    def attempts_within(self, window: float, now: float) -> tuple[float, ...]:
        return tuple(attempt for attempt in self.attempts if now - attempt < window)


def repair_of(record: Record) -> Repair:
    note = record.note_of(OWNER)
    try:
        return msgspec.json.decode(note.data, type=Repair) if note else Repair()
    except msgspec.DecodeError as error:
        setback = f"what was stored of its repairs cannot be read ({error})"
        return Repair(stage=Stage.NEEDS_PERSON, since=record.since, closed=True, drained=True, setback=setback)


def note_of(repair: Repair, says: str, fix: str) -> Note:
    return Note(OWNER, repair.stage.value, says, fix, msgspec.Raw(msgspec.json.encode(repair)))
