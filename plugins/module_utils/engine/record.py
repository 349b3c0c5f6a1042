"""All that is remembered of a machine: its power, the claims on it, and the operation under way."""

from __future__ import annotations

from enum import StrEnum

import msgspec

from ..cluster.identity import Identity
from .claims import KEEPS_CLOSED, SHUT_DOWN, Claim, ClaimStatus, Want, deciding_claim


class PowerState(StrEnum):
    ON = "on"
    OFF = "off"
    UNKNOWN = "unknown"


class Evidence(StrEnum):
    NONE = ""
    KUBELET = "kubelet"
    SWITCH = "switch"  # Its BMC, or its status command.
    NETWORK = "network"


class Power(msgspec.Struct, frozen=True):
    """Only an observation makes this `on` or `off`. With `unknown`, `evidence` names the sign of life that stopped."""

    state: PowerState = PowerState.UNKNOWN
    evidence: Evidence = Evidence.NONE
    since: float = 0


class Step(StrEnum):
    DRAIN = "drain"
    POWER_OFF = "power-off"
    POWER_ON = "power-on"
    REBOOT = "reboot"
    VERIFY = "verify"


class Operation(msgspec.Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    """The step under way.

    A stored switch may already have been sent, so it is followed to its end, even when nobody wants it any more.
    """

    step: Step
    serves: Want | None = None
    since: float
    limit: float = 0  # Seconds that the step may take. Whoever takes it over keeps to that.
    waited: float = 0  # Seconds spent on the step while the cluster could be reached. Stored now and then.
    boot_id: str = ""  # The boot that is to be drained or ended, and no later one.
    answered: bool = False  # It answered a probe before the power-off, so its silence means something.
    forced: bool = False  # It did not go off when asked, so its power is cut.


class Note(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a feature remembers of a machine. It is stored in the same write as the feature's claims."""

    owner: str
    stage: str = ""  # A word for Events and metrics.
    says: str = ""  # A sentence for people.
    fix: str = ""  # What they should do, if anything.
    data: msgspec.Raw = msgspec.Raw(b"{}")


class Failure(StrEnum):
    NONE = ""
    WAKE = "wake"
    POWER_OFF = "power_off"
    LOST = "lost"
    DEVICES = "devices"
    REBOOT = "reboot"


class Cordon(StrEnum):
    """Whose cordon the Node carries."""

    NONE = ""
    ADMIN = "admin"
    AUTOSCALER = "autoscaler"


class Phase(StrEnum):
    """The state that people and metrics are shown. It follows from the record, and decides nothing."""

    UNKNOWN = "unknown"
    ON = "on"
    CHECKING = "checking"
    STOPPING = "stopping"
    ASLEEP = "asleep"
    WAKING = "waking"
    FAILED = "failed"
    QUARANTINED = "quarantined"
    LOST = "lost"
    SHUT_DOWN = "shut-down"
    REBOOTING = "rebooting"
    CLOSED = "closed"


class Record(msgspec.Struct, kw_only=True, rename="camel"):
    """Times are Unix seconds. A record is changed only as a fresh copy, so it can be read without a lock."""

    version: int = 2
    phase: Phase = Phase.UNKNOWN
    since: float = 0
    reason: str = ""

    power: Power
    claims: tuple[Claim, ...] = ()
    operation: Operation | None = None
    notes: tuple[Note, ...] = ()

    node_uid: str = ""  # The Node that last carried the record, and which machine that was.
    identity: Identity = Identity()
    managed: bool = False  # A service looks after the machine, and will remove a taint that a module leaves.
    sleeps: bool = True  # It is in one of Cluster Autoscaler's groups.
    runner: str = ""  # The run of a module that has the machine for now. The service then only watches.
    renewed_at: float = 0  # The runner changes this to show that it is still running.
    writer: str = ""  # The process that stored this, so that it can tell its own writes from those of others.

    in_service: bool = False  # The Node has been handed to the scheduler.
    handed_back_at: float = 0  # The write that stores a new value also removes the taints.
    ready_id_at_power_off: str = ""  # A Node shows Ready for up to a minute after power-off. That Ready is ignored.
    cordon: Cordon = Cordon.NONE
    devices: tuple[str, ...] = ()  # The extended resources to wait for after a boot.
    hold: str = ""  # Why a check said that it must stay on.
    standing_hold: str = ""  # Why the Node, the config or a claim says that it must stay on.

    failure: Failure = Failure.NONE
    problem: str = ""
    no_wake_before: float = 0
    no_sleep_before: float = 0
    failures: int = 0  # Failures since it last booted.
    refusals: int = 0  # Refusals to sleep since it last slept.

    wakes: int = 0
    boot_seconds: float = 0
    asleep_seconds: float = 0  # Not counting the present sleep.

    @property
    def claim(self) -> Claim | None:
        return deciding_claim(self.claims, self.runner) if self.claims else None

    @property
    def want(self) -> Want | None:
        return claim.want if (claim := self.claim) else None

    @property
    def step(self) -> Step | None:
        return self.operation.step if self.operation else None

    @property
    def shut_down(self) -> bool:
        return SHUT_DOWN in self.claims

    @property
    def lasting_claims(self) -> tuple[Claim, ...]:
        return tuple(claim for claim in self.claims if claim.lasting)

    @property
    def failed_wake(self) -> Claim | None:
        return next((one for one in self.claims if one.want is Want.ON and one.status is ClaimStatus.FAILED), None)

    @property
    def fenced(self) -> bool:
        """Whether Kubernetes may take the machine's pods and volumes away.

        Silence on the network is not proof enough for that.
        """
        claim = self.claim
        wanted = claim is not None and claim.restart.fences and claim.status is ClaimStatus.OPEN and not self.operation
        return wanted and (self.power.state, self.power.evidence) == (PowerState.OFF, Evidence.SWITCH)

    def claim_of(self, owner: str) -> Claim | None:
        return next((claim for claim in self.claims if claim.owner == owner), None)

    def note_of(self, owner: str) -> Note | None:
        return next((note for note in self.notes if note.owner == owner), None)

    @property
    def stays_awake(self) -> str:
        return (self.standing_hold or self.hold) if self.in_service and not self.operation else ""


def phase_of(record: Record) -> Phase:
    power, operation = record.power, record.operation
    if record.step in (Step.DRAIN, Step.POWER_OFF):
        return Phase.CHECKING if record.step is Step.DRAIN else Phase.STOPPING
    if record.step is Step.REBOOT:
        return Phase.REBOOTING
    if operation and (operation.serves or operation.step is Step.VERIFY):
        return Phase.WAKING
    if record.shut_down:
        return Phase.SHUT_DOWN
    if record.failed_wake:
        return Phase.FAILED
    if record.no_wake_before:
        return Phase.QUARANTINED
    if operation:
        return Phase.WAKING
    if power.state is PowerState.OFF:
        return Phase.ASLEEP
    if power.state is PowerState.ON and power.evidence is Evidence.KUBELET:
        return Phase.CLOSED if record.want in KEEPS_CLOSED else Phase.ON
    return Phase.LOST if power.evidence else Phase.UNKNOWN
