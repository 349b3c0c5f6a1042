"""What goes into one `step` of the engine, and what comes out."""

from __future__ import annotations

from enum import Enum, auto

import msgspec
from msgspec.structs import replace

from ..power.control import PowerReading
from .claims import Claim, Want, Withdrawal
from .node import NodeView
from .record import Failure, Note, Operation, Record
from .timers import lasted
from .timing import Timing

_MOST_DOUBLINGS = 5


class Job(Enum):
    """Slow work. Only a probe runs beside another job, so a wake never overtakes a power-off."""

    PROBE = auto()  # Is it on?
    INSPECT = auto()  # Is there a hold?
    CHECK = auto()  # Is there a hold, or undrained work?
    EVICT = auto()  # Evict what can be evicted, and CHECK.
    POWER_OFF = auto()  # CHECK again, and power off at once if that is clear.
    REBOOT = auto()  # The same, with a reboot.
    POWER_ON = auto()


class Result(Enum):
    CLEAR = auto()
    HELD = auto()
    PAUSED = auto()  # Held only while our own roles run. That does not delay the next drain.
    NOT_YET = auto()  # Pods remain, or a check got no answer. Nothing was sent.
    REFUSED = auto()  # The machine or its BMC said no.
    SENT = auto()
    ERROR = auto()  # A request may or may not have reached the machine. A probe learnt nothing.


class Order(msgspec.Struct, frozen=True):
    """A job to run now. Its result counts only while the machine is still in the same step."""

    job: Job
    epoch: int
    ready_id: str
    again: bool = False  # An earlier request of this step may have reached the machine.
    claim: Claim | None = None  # The claim that the job serves.
    forced: bool = False


class Done(msgspec.Struct, frozen=True):
    order: Order
    result: Result | PowerReading
    detail: str = ""


Edit = Claim | Withdrawal | Note
# A list is taken in one step. None: the Node changed, or time passed.
Event = Edit | list[Edit] | Done | None


class WorkingMemory(msgspec.Struct, kw_only=True):
    """What a restart may forget. The defaults are the safe assumptions for when nothing is known."""

    epoch: int = 0  # Rises whenever the operation changes.
    job: Job | None = None  # Running now.
    probing: bool = False
    next_job_at: float = 0
    next_probe_at: float = 0
    obstacle: str = ""  # What the step last ran into.
    waited: float = 0  # In this step.
    unsent: bool = False  # This process stored the step itself, and has switched nothing since.
    accepted: bool = False  # The machine or its BMC took the request.
    reading: PowerReading | Result | None = None  # The result of the last probe, unless another job came after it.
    queued: bool = False  # It waits for its turn to be powered on.
    had_turn: bool = False
    connected_time: float | None = None  # `Facts.connected_time` at the last step.
    timers: dict[str, float] = {}


class State(msgspec.Struct, frozen=True):
    record: Record
    memory: WorkingMemory


class Facts(msgspec.Struct, frozen=True, kw_only=True):
    node: NodeView
    stored: Record | None  # What the cluster is known to hold.
    now: float
    connected_time: float  # A clock that runs only while we can see the cluster, so that an outage fails no machine.
    connected: bool = True
    timing: Timing
    record_unreadable: bool = False  # Its stored record cannot be read.
    runner: str = ""  # Who takes this step: a module's run, or empty for the service.
    devices: frozenset[str] = frozenset()  # The devices that the config says the machine has.
    standing_hold: str = ""
    conflict: str = ""  # Why this Node cannot be trusted to be the machine.
    may_power_on: bool = True  # The pause between wakes across the fleet has passed.
    may_disrupt: bool = True  # The fleet's budget allows one more drain.


class Draft:
    """The next state, while it is worked out. It starts as a copy, which keeps `step` pure."""

    __slots__ = ("facts", "memory", "node", "record", "timing")

    def __init__(self, state: State, facts: Facts) -> None:
        self.record, self.memory = replace(state.record), replace(state.memory, timers=dict(state.memory.timers))
        self.facts, self.node, self.timing = facts, facts.node, facts.timing

    @property
    def booted(self) -> bool:
        return self.node.has_booted_since(self.record)

    def lasted(self, timer: str, running: bool) -> float:
        """For how long `running` has been true without a break. Call this at every step."""
        return lasted(self.memory.timers, timer, running, self.facts.connected_time)

    def set_operation(self, operation: Operation | None, reason: str) -> None:
        """Results of jobs that are still running will be ignored."""
        old = self.memory
        self.record.operation, self.record.reason = operation, reason
        self.memory = WorkingMemory(
            epoch=old.epoch + 1,
            job=old.job,
            probing=old.probing,
            connected_time=old.connected_time,
            timers=old.timers,
            unsent=True,
        )

    def end_requests(self, *wants: Want) -> None:
        self.record.claims = tuple(claim for claim in self.record.claims if claim.lasting or claim.want not in wants)

    def put_claim(self, claim: Claim) -> None:
        self.record.claims = (*(other for other in self.record.claims if other.owner != claim.owner), claim)

    def put_note(self, note: Note) -> None:
        """An empty note removes that owner's note."""
        others = tuple(other for other in self.record.notes if other.owner != note.owner)
        self.record.notes = others if note == Note(note.owner) else (*others, note)

    def fail(self, failure: Failure, problem: str) -> None:
        self.record.failure, self.record.problem, self.record.reason = failure, problem, problem

    def clear_failure(self) -> None:
        self.record.failure, self.record.problem = Failure.NONE, ""

    def after_pause(self, seconds: float, earlier_pauses: int) -> float:
        """Each pause is twice as long as the last."""
        return self.facts.now + seconds * (1 << min(earlier_pauses, _MOST_DOUBLINGS))

    def keep_on(self, why: str) -> None:
        """Record the hold, and delay the next drain. The delay grows each time."""
        record = self.record
        record.hold, record.no_sleep_before = why, self.after_pause(self.timing.refusal_pause, record.refusals)
        record.refusals += 1
