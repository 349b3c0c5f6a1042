"""A record as the text of an annotation, in today's format and in format 1."""

from __future__ import annotations

import msgspec

from ..errors import MetalwakeError
from .claims import Claim, ClaimStatus, Want
from .record import Cordon, Evidence, Failure, Operation, Phase, Power, PowerState, Record, Step
from .timing import Timing

FORMAT_VERSION = Record(power=Power()).version


class _Versioned(msgspec.Struct):
    version: int


class _Format1(msgspec.Struct, kw_only=True, rename="camel"):
    phase: Phase = Phase.UNKNOWN
    since: float = 0
    reason: str = ""
    failure: Failure = Failure.NONE
    demand: str = ""
    cordon: Cordon = Cordon.NONE
    hold: str = ""
    standing_hold: str = ""
    not_before: float = 0
    returned: float = 0
    stale_life: str = ""
    devices: tuple[str, ...] = ()
    failures: int = 0
    refusals: int = 0
    wakes: int = 0
    boot_seconds: float = 0
    asleep_seconds: float = 0


def encode(record: Record) -> str:
    return msgspec.json.encode(record).decode()


def decode(text: str, where: str) -> Record:
    """A record of format 1 keeps that `version` until the service stores it again."""
    try:
        version = msgspec.json.decode(text, type=_Versioned).version
        if version > FORMAT_VERSION:
            raise MetalwakeError(
                f"{where} has format {version}, and this Metalwake reads up to {FORMAT_VERSION}. Upgrade Metalwake."
            )
        if version == FORMAT_VERSION:
            return msgspec.json.decode(text, type=Record)
        return _from_format_1(msgspec.json.decode(text, type=_Format1))
    except msgspec.DecodeError as error:
        raise MetalwakeError(f"{where} cannot be read ({error}). Remove it.") from error


def _from_format_1(old: _Format1) -> Record:
    in_service = old.phase in (Phase.ON, Phase.LOST, Phase.CHECKING)
    power = {
        # Format 1 also called a machine asleep that it had given up on. The probe at the start corrects that.
        Phase.ASLEEP: Power(PowerState.OFF, since=old.since),
        Phase.ON: Power(PowerState.ON, Evidence.KUBELET, old.since),
        Phase.LOST: Power(PowerState.UNKNOWN, Evidence.KUBELET, old.since),
    }
    claims, operation = _work_under_way(old)
    # Format 1 began the quarantine only once Cluster Autoscaler had heard of the failure.
    quarantine_ends = {Phase.QUARANTINED: old.not_before, Phase.FAILED: old.since + Timing().quarantine}
    return Record(
        version=1,
        phase=old.phase,
        since=old.since,
        reason=old.reason,
        power=power.get(old.phase, Power()),
        claims=claims,
        operation=operation,
        managed=True,
        in_service=in_service,
        handed_back_at=old.returned,
        ready_id_at_power_off=old.stale_life,
        cordon=old.cordon,
        devices=old.devices,
        hold=old.hold,
        standing_hold=old.standing_hold,
        failure=old.failure,
        problem=old.reason if old.failure else "",
        no_wake_before=quarantine_ends.get(old.phase, 0),
        no_sleep_before=old.not_before if in_service else 0,
        failures=old.failures,
        refusals=old.refusals,
        wakes=old.wakes,
        boot_seconds=old.boot_seconds,
        asleep_seconds=old.asleep_seconds,
    )


def _work_under_way(old: _Format1) -> tuple[tuple[Claim, ...], Operation | None]:
    """The values of format 1's `demand` are the same names that claims use for their owners."""
    reason = old.reason.partition(": ")[2] or old.reason
    wanted = (Claim(old.demand, Want.ON, reason),) if old.demand else ()
    match old.phase:
        case Phase.CHECKING | Phase.STOPPING:
            step = Step.DRAIN if old.phase is Phase.CHECKING else Step.POWER_OFF
            idle = (Claim("autoscaler", Want.IDLE, "Cluster Autoscaler no longer needs it"),)
            return wanted or idle, Operation(step=step, serves=None if wanted else Want.IDLE, since=old.since)
        case Phase.WAKING:
            return wanted, Operation(step=Step.POWER_ON, serves=Want.ON if wanted else None, since=old.since)
        case Phase.FAILED:
            failed = Claim("autoscaler", Want.ON, reason, status=ClaimStatus.FAILED)
            return (failed,), Operation(step=Step.POWER_ON, since=old.since)
    return (), None
