"""A machine's state, what may happen to it, and what follows from it for Cluster Autoscaler and for its Node."""

from __future__ import annotations

from enum import Enum, auto

import msgspec
from msgspec.structs import replace

from .record import Cordon, Demand, Phase, Record
from .view import Marks, View


class Job(Enum):
    """Slow work that the state machine asks for. A machine has one at a time, so a wake never overtakes a power-off."""

    INSPECT = auto()  # Is there a hold?
    CHECK = auto()  # Is there a hold, or undrained work?
    POWER_OFF = auto()  # CHECK again, and power off at once if that is clear.
    PROBE = auto()
    WAKE = auto()


class Result(Enum):
    CLEAR = auto()
    HELD = auto()
    PAUSED = auto()  # Held only while our own roles run, which is no reason to keep the next drain away.
    NOT_YET = auto()  # Pods remain, or a check got no answer. Nothing was sent.
    REFUSED = auto()  # The machine or its BMC said no.
    SENT = auto()
    ON = auto()
    OFF = auto()  # Its BMC says so.
    SILENT = auto()  # Nothing answers.
    ERROR = auto()  # The request may or may not have reached the machine.


class Wake(msgspec.Struct, frozen=True):
    demand: Demand
    reason: str
    at: float


class Release(msgspec.Struct, frozen=True):
    """Cluster Autoscaler has drained the machine and wants it gone."""


class Cancel(msgspec.Struct, frozen=True):
    """A machine that has not arrived is no longer wanted."""


class Done(msgspec.Struct, frozen=True):
    result: Result
    detail: str = ""


# None: the Node changed, or time passed.
Event = Wake | Release | Cancel | Done | None


class State(Record, frozen=True, kw_only=True):
    """The record, and what a restart may forget. The defaults are the careful reading of not knowing."""

    job: Job | None = None  # Running now.
    job_outdated: bool = False  # It was started in an earlier phase.
    next_job_at: float = 0
    obstacle: str = ""  # What the last job ran into.
    untouched: bool = False  # No power-off can have been sent.
    may_power_off: bool = False  # The last job was a probe that did not show it off.
    answered: bool = False  # It answered a probe, so its silence means something.
    sent: bool = False
    ready_at: float = 0
    tainted_at: float = 0
    forgotten: bool = False  # Cluster Autoscaler restarted during this wake.

    @classmethod
    def resume(cls, record: Record) -> State:
        return cls(**msgspec.structs.asdict(record))

    @property
    def record(self) -> Record:
        return Record(**{field: getattr(self, field) for field in Record.__struct_fields__})

    @property
    def stays_awake(self) -> str:
        return (self.standing_hold or self.hold) if self.phase in (Phase.ON, Phase.LOST) else ""

    @property
    def upcoming(self) -> bool:
        return self.phase in (Phase.WAKING, Phase.FAILED) or (self.phase is Phase.STOPPING and bool(self.demand))

    @property
    def counted(self) -> bool:
        """Part of its group's target size."""
        return self.phase in (Phase.ON, Phase.LOST) or self.upcoming


# While its Node has the hard taint, Cluster Autoscaler counts a machine neither as broken nor as arrived.
TAINTED_PHASES = (Phase.STOPPING, Phase.ASLEEP, Phase.WAKING, Phase.FAILED, Phase.QUARANTINED)


def default_provider_id(name: str) -> str:
    return f"metalwake://{name}"


def awaits_lift(state: State, node: View) -> bool:
    """The taints that the Node shows are left from before the machine was handed back."""
    return state.returned != (node.marks.record.returned if node.marks.record else 0)


def wanted_marks(name: str, state: State, node: View) -> Marks:
    marks = node.marks
    if not node.exists or node.unreadable or state.phase is Phase.UNKNOWN:
        return marks
    if state.phase in TAINTED_PHASES:
        marks = replace(marks, hard_taint=True)
    elif awaits_lift(state, node):
        cordoned = marks.cordoned and (node.shut_down or state.cordon is not Cordon.AUTOSCALER)
        # Kubernetes lifts its own taints up to five seconds later. Cluster Autoscaler would see a machine that has
        # arrived and takes no pod, and wake another.
        marks = replace(marks, hard_taint=False, soft_taint=False, stale_taints=False, cordoned=cordoned)
    if not marks.provider_id and not node.awaits_provider_id:
        marks = replace(marks, provider_id=default_provider_id(name))
    return replace(marks, record=state.record, stays_awake="" if node.admin_disabled_scale_down else state.stays_awake)
