"""What people are told of a repair."""

from __future__ import annotations

from ..names import REPAIRED_ANNOTATION
from .state import Repair, Stage

DRY_RUN = "this is a dry run"
TURN = "another machine is being repaired or maintained"


def says(repair: Repair, most_attempts: int) -> str:
    cause = f"{repair.cause.text}" if repair.cause else "its fault is not known"
    attempt = f"attempt {len(repair.attempts)} of {most_attempts}"
    match repair.stage:
        case Stage.WAITING if repair.waits_for == DRY_RUN:
            return f"Dry run: it would be repaired, because {cause}."
        case Stage.WAITING if repair.waits_for:
            return f"Its repair waits, because {repair.waits_for}. The fault: {cause}."
        case Stage.WAITING:
            return f"It is to be repaired: {cause}."
        case Stage.REBOOTING | Stage.POWER_CYCLING:
            return f"It is being drained for a {repair.tried[-1]}, and then restarted ({attempt}): {cause}."
        case Stage.VERIFYING:
            return "It is watched for some time before it takes pods again."
        case Stage.PROBATION:
            return f"It is back in service, and on probation: {outcome(repair)}."
        case Stage.NEEDS_PERSON:
            return f"It is out of service and {outcome(repair)}. The fault: {cause}."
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
    if repair.stage is Stage.WAITING and repair.waits_for == DRY_RUN:
        return "Restart it yourself, or end the dry run."
    if repair.stage is Stage.WAITING and repair.waits_for not in ("", TURN):
        return "The repair goes on by itself once that has ended. You can also restart the machine yourself."
    return ""
