"""The beginnings and ends that all operations share."""

from __future__ import annotations

from msgspec.structs import replace

from .claims import ClaimStatus, Want
from .observations import forget_power, take_out_of_service
from .record import Failure, Operation, PowerState, Step
from .state import Draft


def begin(draft: Draft, step: Step, serves: Want | None, reason: str, *, forced: bool = False) -> None:
    boot_id = draft.node.boot_id if draft.booted and step in (Step.DRAIN, Step.POWER_OFF) else ""
    limit = _usual_limit(draft, step)
    operation = Operation(step=step, serves=serves, since=draft.facts.now, limit=limit, boot_id=boot_id, forced=forced)
    draft.set_operation(operation, reason)


def begin_drain(draft: Draft, serves: Want, reason: str) -> None:
    begin(draft, Step.DRAIN, serves, f"Making sure that it is drained: {reason}")
    draft.clear_failure()
    if serves is not Want.IDLE:
        take_out_of_service(draft)


def begin_power_on(draft: Draft, serves: Want, reason: str) -> None:
    record = draft.record
    # Someone who cannot reach a serving machine may be wrong about it. It stays open while its Node is Ready.
    if not draft.node.ready:
        take_out_of_service(draft)
    record.wakes += record.step is not Step.POWER_ON and not record.in_service
    begin(draft, Step.POWER_ON, serves, f"Waking it: {reason}")
    draft.clear_failure()
    if record.power.state is PowerState.OFF:
        forget_power(draft)


def may_disrupt(draft: Draft) -> bool:
    """The fleet's limit on drains applies only to the service. Whoever runs a module limits their own drains."""
    claim = draft.record.claim
    return draft.facts.may_disrupt or (claim is not None and claim.owner == draft.record.runner)


def _usual_limit(draft: Draft, step: Step) -> float:
    timing = draft.timing
    limits = {
        Step.DRAIN: timing.drain,
        Step.POWER_OFF: timing.power_off,
        Step.POWER_ON: timing.boot,
        Step.REBOOT: timing.power_off + timing.boot,
    }
    return limits.get(step, timing.devices)


def limit_of(draft: Draft, operation: Operation) -> float:
    """An operation from format 1, or one that a module has left to the service, has no time limit of its own."""
    return operation.limit or _usual_limit(draft, operation.step)


def is_overdue(draft: Draft, operation: Operation) -> bool:
    """A step is never overdue before it was tried, or while a job could still switch the machine."""
    memory = draft.memory
    if operation.step is Step.POWER_OFF:
        was_tried = bool(memory.reading) and not (draft.record.runner and memory.unsent and not memory.obstacle)
    else:
        was_tried = bool(memory.obstacle) or not memory.unsent
    return was_tried and not memory.job and memory.waited > limit_of(draft, operation)


def within_limit(draft: Draft, operation: Operation) -> str:
    """The end of a sentence about a timeout."""
    because = f" ({draft.memory.obstacle})" if draft.memory.obstacle else ""
    return f"{limit_of(draft, operation):g} s{because}"


def end_claim(draft: Draft, status: ClaimStatus) -> None:
    if claim := draft.record.claim:
        draft.put_claim(replace(claim, status=status))


def hand_back(draft: Draft) -> None:
    """Open the machine to pods, unless a claim keeps it closed."""
    record = draft.record
    if draft.booted:
        draft.end_requests(Want.ON)
    if (draft.booted or record.in_service) and not record.shut_down and record.want in (None, Want.ON):
        record.in_service, record.handed_back_at = True, max(draft.facts.now, record.handed_back_at + 0.001)


def drop_served_claim(draft: Draft) -> None:
    """Give up the claim that the drain, power-off or reboot was serving, if that claim still exists."""
    operation, claim, memory = draft.record.operation, draft.record.claim, draft.memory
    if not (operation and claim and claim.want is operation.serves):
        return
    if claim.lasting or claim.want in (Want.EXCLUSIVE, Want.REBOOT):
        nothing_sent = memory.unsent and not (memory.job or operation.forced)
        draft.put_claim(replace(claim, status=ClaimStatus.FAILED, acted=claim.acted and not nothing_sent))
    else:
        draft.end_requests(claim.want)


def stay_on(draft: Draft, why: str) -> None:
    drop_served_claim(draft)
    draft.set_operation(None, f"It stays on: {why}")
    hand_back(draft)


def refuse(draft: Draft, why: str, failure: Failure = Failure.NONE) -> None:
    stay_on(draft, why)
    draft.keep_on(why)
    if failure:
        draft.fail(failure, draft.record.reason)
