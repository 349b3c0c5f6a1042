"""What a machine is doing, in the few words that the history, the report and Grafana share."""

from __future__ import annotations

from enum import StrEnum

from ..engine.claims import MAINTENANCE, REPAIR_STEP, Want
from ..engine.record import Phase, Record
from ..repair.state import OWNER as REPAIR


class Activity(StrEnum):
    ON = "on"
    ASLEEP = "asleep"
    WAKING = "waking"
    REPAIR = "repair"
    MAINTENANCE = "maintenance"
    SHUT_DOWN = "shut-down"
    FAILED = "failed"
    UNKNOWN = "unknown"


_OF_PHASE = {
    **dict.fromkeys((Phase.ON, Phase.CHECKING, Phase.STOPPING, Phase.CLOSED), Activity.ON),
    **dict.fromkeys((Phase.WAKING, Phase.REBOOTING), Activity.WAKING),
    **dict.fromkeys((Phase.FAILED, Phase.QUARANTINED, Phase.LOST), Activity.FAILED),
    Phase.ASLEEP: Activity.ASLEEP,
    Phase.SHUT_DOWN: Activity.SHUT_DOWN,
    Phase.UNKNOWN: Activity.UNKNOWN,
}


def activity_of(record: Record) -> Activity:
    """The drains and reboots of a repair or a maintenance count as repair or maintenance."""
    if record.claim_of(MAINTENANCE):
        return Activity.MAINTENANCE
    if record.phase is not Phase.SHUT_DOWN and (record.claim_of(REPAIR) or record.claim_of(REPAIR_STEP)):
        return Activity.REPAIR
    return _OF_PHASE[record.phase]


def kept_on_by(record: Record) -> str:
    """Why the machine is kept on.

    Unlike `stays_awake`, this covers one that is closed to pods, as by an exclusive reservation.
    """
    return record.standing_hold if record.phase is Phase.CLOSED else record.stays_awake


def reason_of(record: Record, before: Record | None) -> str:
    """The reason for the machine's activity.

    The claim that sent a machine to sleep has ended by the time it sleeps, so that claim is read from `before`.
    """
    activity, claim = activity_of(record), record.claim
    if activity is Activity.REPAIR and (note := record.note_of(REPAIR)) and note.says:
        return note.says
    if activity is Activity.MAINTENANCE:
        return "The maintain playbook has it"
    if record.failure:
        return record.problem
    if activity is Activity.WAKING and claim:
        return claim.reason
    if activity is Activity.ASLEEP and before and before.claim and before.want in (Want.IDLE, Want.OFF):
        return before.claim.reason
    if activity is Activity.ON and kept_on_by(record):
        return f"It stays on: {kept_on_by(record)}"
    if activity is Activity.ON and before and kept_on_by(before):
        return "Nothing holds it on any more"
    return record.reason
