"""Which slow work is due. A machine is switched only for a step that the cluster has stored."""

from __future__ import annotations

from .claims import Want
from .marks import taint_removal_pending
from .moves import limit_of
from .record import Operation, PowerState, Record, Step
from .state import Done, Draft, Job, Order, Result, State

SWITCHES = (Job.POWER_ON, Job.POWER_OFF, Job.REBOOT)
_RETRY_SECONDS = 1
_FIRST_SECONDS = 5


def due_orders(draft: Draft) -> list[Order]:
    memory, now = draft.memory, draft.facts.now
    if memory.job:
        return []
    if not draft.facts.connected and draft.record.step is Step.DRAIN:
        memory.obstacle = "it could not be checked (the API server does not answer)"
    job = _due_job(draft) if now >= memory.next_job_at and draft.facts.connected else None
    if job:
        memory.job = job
    elif not memory.probing and now >= memory.next_probe_at and _needs_probing(draft):
        job, memory.probing = Job.PROBE, True
    if job is None:
        return []
    operation = draft.record.operation
    claim, forced = (draft.record.claim, operation.forced) if operation else (None, False)
    return [Order(job, memory.epoch, draft.node.ready_id, again=not memory.unsent, claim=claim, forced=forced)]


def is_still_due(order: Order, state: State, stored: Record | None) -> bool:
    """Whether a job that switches or evicts may still run, when some time has passed since it was ordered."""
    operation = state.record.operation
    return bool(order.epoch == state.memory.epoch and operation and operation.serves and _is_stored(operation, stored))


def note_job_end(draft: Draft, done: Done) -> None:
    memory, timing, job, now = draft.memory, draft.timing, done.order.job, draft.facts.now
    if job is Job.PROBE:
        memory.probing = False
    else:
        memory.job = None
    if job in SWITCHES and done.result in (Result.SENT, Result.ERROR):
        memory.unsent = False
    if done.order.epoch != memory.epoch:
        return
    memory.reading = done.result if job is Job.PROBE else None
    if job is Job.PROBE:
        at_rest = draft.record.power.state is PowerState.OFF and done.result is not Result.ERROR
        at_rest = at_rest and not draft.record.fenced
        usual = timing.hold_recheck if at_rest else timing.wake_repeat
        memory.next_probe_at = now + (_RETRY_SECONDS if draft.record.step is Step.POWER_OFF else usual)
    else:
        pauses = {Job.INSPECT: timing.hold_recheck, **dict.fromkeys(SWITCHES, timing.wake_repeat)}
        memory.next_job_at = now + pauses.get(job, _RETRY_SECONDS)


def _due_job(draft: Draft) -> Job | None:
    operation, stored = draft.record.operation, draft.facts.stored
    if operation is None:
        return Job.INSPECT if _needs_inspecting(draft) else None
    claim, runner = draft.record.claim, draft.record.runner
    if not (operation.serves and _is_stored(operation, stored)) or (runner and claim and claim.owner != runner):
        return None
    match operation.step:
        case Step.DRAIN:
            return Job.CHECK if operation.serves is Want.IDLE else Job.EVICT
        case Step.POWER_OFF if _may_send_power_off(draft, operation):
            return Job.POWER_OFF
        case Step.REBOOT if _may_send(draft, operation):
            return Job.REBOOT
        case Step.POWER_ON if _has_its_turn(draft, operation):
            return Job.POWER_ON
    return None


def _is_stored(ours: Operation, stored: Record | None) -> bool:
    theirs = stored.operation if stored else None
    return theirs is not None and (theirs.step, theirs.serves, theirs.since) == (ours.step, ours.serves, ours.since)


def _needs_inspecting(draft: Draft) -> bool:
    """Cluster Autoscaler's soft taint announces a drain. Finding a hold now avoids evicting pods for nothing."""
    record = draft.record
    if not (record.in_service and (record.hold or draft.node.marks.soft_taint) and draft.booted) or record.runner:
        return False
    paused = draft.facts.now < record.no_sleep_before
    return not (paused or record.standing_hold or taint_removal_pending(record, draft.node))


def _may_send_power_off(draft: Draft, operation: Operation) -> bool:
    """A power-off is sent only right after a probe that did not show the machine to be off."""
    memory = draft.memory
    return bool(memory.reading) and not memory.probing and _may_send(draft, operation)


def _may_send(draft: Draft, operation: Operation) -> bool:
    """A reboot can be sent twice, as the machine obeys only during the boot that the request names."""
    memory = draft.memory
    if memory.accepted:
        return False
    # A module asks once, and tells its user of any doubt. The service gives the machine back to the scheduler at the
    # limit, so its last request must leave the machine time to go.
    is_early = memory.waited <= max(limit_of(draft, operation) / 2, _FIRST_SECONDS)
    return memory.unsent if draft.record.runner else is_early


def _has_its_turn(draft: Draft, operation: Operation) -> bool:
    """The wake stagger delays only first requests. A step with stored waiting time had its turn before a restart."""
    memory = draft.memory
    memory.had_turn = memory.had_turn or operation.waited > 0 or draft.facts.may_power_on
    memory.queued = not memory.had_turn
    return memory.had_turn


def _needs_probing(draft: Draft) -> bool:
    """A running machine needs no probe, because its kubelet reports. The kubelet also shows whether a wake worked."""
    operation = draft.record.operation
    if operation and operation.step is Step.POWER_OFF:
        return True
    if operation and operation.step is Step.REBOOT:
        return False
    return not draft.booted and not (operation and operation.step is Step.POWER_ON and operation.serves)
