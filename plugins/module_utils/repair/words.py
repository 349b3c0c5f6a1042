"""What people are told of a repair."""

from __future__ import annotations

from ..names import REPAIRED_ANNOTATION
from .state import Repair, Stage

DRY_RUN = "this is a dry run"
TURN = "it is the turn of"
AT_ONCE = "at once"


def says(repair: Repair, most_attempts: int, *, is_off: bool) -> str:
    fault = f"The fault: {repair.cause.text}." if repair.cause else ""
    if repair.waits_for == DRY_RUN:
        return f"Dry run: it would be drained and {'left for a person' if repair.is_hardware else 'restarted'}. {fault}"
    if repair.waits_for:
        return f"Its repair waits, because {repair.waits_for}. {fault}"
    match repair.stage:
        case Stage.WAITING:
            return f"It is to be repaired. {fault}"
        case Stage.REBOOTING | Stage.POWER_CYCLING:
            return (
                f"Repair attempt {len(repair.attempts)} of {most_attempts}: a drain and a {repair.tried[-1]}. {fault}"
            )
        case Stage.VERIFYING:
            return "It is watched for some time before it takes pods again."
        case Stage.PROBATION:
            return f"It is back in service, and on probation: {outcome(repair)}."
        case Stage.NEEDS_PERSON:
            return f"It is {'off' if is_off else 'out of service'} and {outcome(repair)}. {fault}".strip()
    return ""


def outcome(repair: Repair) -> str:
    """For the history of its faults. Empty while the repair goes on."""
    if repair.stage is Stage.PROBATION:
        return f"repaired by a {repair.tried[-1]}" if repair.tried else "recovered without a repair"
    if repair.stage is Stage.NEEDS_PERSON:
        tried = " and then ".join(f"a {way}" for way in repair.tried) or "nothing"
        return f"needs a person: {repair.setback}. Tried: {tried}"
    return ""


def fix(repair: Repair, name: str) -> str:
    if repair.stage is Stage.NEEDS_PERSON:
        command = f"kubectl annotate --overwrite node {name} {REPAIRED_ANNOTATION}={repair.ticket}"
        return f"Mend it, and then hand it back with: {command}"
    if repair.waits_for == DRY_RUN:
        return "See to it yourself, or end the dry run."
    if AT_ONCE in repair.waits_for:
        return "Look for a cause that they share. Machines that you cordon no longer count."
    if repair.waits_for and not repair.waits_for.startswith(TURN):
        return "The repair goes on by itself once that has ended."
    return ""
