"""The engine. Pure: the time, the Node and the outcome of all slow work are arguments."""

from __future__ import annotations

from msgspec.structs import replace

from . import operations
from .claims import KEEPS_ON, Claim, ClaimStatus, Want, Withdrawal
from .jobs import due_orders, note_job_end
from .marks import taint_removal_pending
from .moves import hand_back, limit_of
from .node import NodeView
from .observations import SIGNS_OF_LIFE, observe_node, observe_probe, take_out_of_service
from .record import Cordon, Failure, Note, Phase, Power, PowerState, Record, Step, phase_of
from .state import Done, Draft, Event, Facts, Job, Order, State, WorkingMemory

# No drain by Cluster Autoscaler lasts this long, so it must have failed to remove its taint.
ABANDONED_TAINT_SECONDS = 3600
# Cluster Autoscaler drains only machines that we have a record of. A taint that was there before is left over.
LEFTOVER_TAINT_SECONDS = 30
# A module that is at work changes the record more often than this.
SILENT_RUNNER_SECONDS = 120
_LONGEST_UNSTORED_WAIT = 15
_MOST_STEPS_AT_ONCE = 8


def first_state(node: NodeView, connected_time: float) -> State:
    """For a machine of which nothing is remembered."""
    reason = "It was found running" if node.ready else ""
    record = Record(power=Power(), in_service=node.ready, reason=reason, devices=tuple(sorted(node.devices)))
    head_start = ABANDONED_TAINT_SECONDS - LEFTOVER_TAINT_SECONDS
    return State(record, WorkingMemory(timers={"abandoned taint": connected_time - head_start}))


def step(state: State, event: Event, facts: Facts) -> tuple[State, list[Order]]:
    """The next state, and the jobs to start now."""
    draft = Draft(state, facts)
    if isinstance(event, Done):
        note_job_end(draft, event)
    if facts.record_unreadable:
        # Whoever made a request has been told that it cannot be served.
        draft.end_requests(*Want)
        # Nothing is probed meanwhile, so no timeout runs, and the last reading will be out of date.
        draft.memory.connected_time = draft.memory.reading = None
    if facts.record_unreadable or not _has_the_machine(draft):
        return State(draft.record, draft.memory), []
    _count_time(draft)
    _note_node(draft)
    observe_node(draft)
    _take(draft, event)
    _work_towards_claim(draft)
    if not draft.record.operation:
        _watch_over(draft)
    _name_phase(draft)
    orders = due_orders(draft)
    return State(draft.record, draft.memory), orders


def _has_the_machine(draft: Draft) -> bool:
    """While a module runs, the service only watches. It takes the machine back from one that was killed."""
    record = draft.record
    if draft.lasted("runner", record.runner != draft.facts.runner) > SILENT_RUNNER_SECONDS:
        record.claims = tuple(claim for claim in record.claims if claim.owner != record.runner)
        record.runner = draft.facts.runner
    return record.runner == draft.facts.runner


def _count_time(draft: Draft) -> None:
    """The count is stored now and then, so that a restart does not begin a timeout anew."""
    memory, operation, connected_time = draft.memory, draft.record.operation, draft.facts.connected_time
    if operation and memory.connected_time is not None and not memory.queued:
        memory.waited += connected_time - memory.connected_time
        if memory.waited - operation.waited >= min(_LONGEST_UNSTORED_WAIT, max(1, limit_of(draft, operation) / 5)):
            draft.record.operation = replace(operation, waited=memory.waited)
    memory.connected_time = connected_time


def _note_node(draft: Draft) -> None:
    record, node, marks = draft.record, draft.node, draft.node.marks
    newly_tainted = marks.hard_taint and "tainted" not in draft.memory.timers
    draft.lasted("tainted", marks.hard_taint)
    if not marks.cordoned:
        record.cordon = Cordon.NONE
    elif not record.cordon:
        # Cluster Autoscaler cordons in the very update that taints.
        by_autoscaler = newly_tainted and record.in_service and not (record.operation or node.shut_down)
        record.cordon = Cordon.AUTOSCALER if by_autoscaler else Cordon.ADMIN


def _take(draft: Draft, event: Event) -> None:
    record = draft.record
    match event:
        case Claim():
            draft.put_claim(event)
        case Note():
            draft.put_note(event)
        case list():
            for edit in event:
                _take(draft, edit)
        case Withdrawal():
            record.claims = tuple(claim for claim in record.claims if claim.owner != event.owner)
        case Done() if event.order.epoch != draft.memory.epoch:
            pass
        case Done() if event.order.job is Job.PROBE:
            _take_probe(draft, event)
        case Done() if record.operation:
            operations.finish_job(draft, record.operation, event)
        case Done():
            record.hold = event.detail


def _take_probe(draft: Draft, done: Done) -> None:
    if done.order.ready_id != draft.node.ready_id:
        draft.memory.next_probe_at = 0
        return
    observe_probe(draft, done)
    operation = draft.record.operation
    if operation and operation.step is Step.POWER_OFF and done.result in SIGNS_OF_LIFE:
        draft.record.operation = replace(operation, answered=True)


def _work_towards_claim(draft: Draft) -> None:
    """A step that ends lets the next begin at once, so one write can carry both."""
    record = draft.record
    if record.no_wake_before <= draft.facts.now:
        record.no_wake_before = 0
    for _round in range(_MOST_STEPS_AT_ONCE):
        before = draft.memory.epoch, record.operation, record.claims
        _drop_spent_claims(draft)
        # Closing a machine stops no pod, so it waits neither for the present step nor for a stronger claim's turn.
        if record.in_service and any(claim.want in (Want.CLOSED, Want.PRIVATE) for claim in record.claims):
            take_out_of_service(draft)
        if record.operation:
            operations.follow(draft, record.operation)
        else:
            operations.start(draft)
        if before == (draft.memory.epoch, record.operation, record.claims):
            return


def _drop_spent_claims(draft: Draft) -> None:
    """A request that was overruled is not kept for later: by then, nobody may need it."""
    record = draft.record
    if record.claims:
        record.claims = tuple(claim for claim in record.claims if not 0 < claim.until <= draft.facts.now)
        deciding = None if draft.facts.conflict else record.want
        record.claims = tuple(
            claim
            for claim in record.claims
            if claim.lasting or claim.want is deciding or (claim.status is ClaimStatus.FAILED and deciding is None)
        )


def _watch_over(draft: Draft) -> None:
    """Notice what can go wrong with a machine that has no operation under way."""
    record = draft.record
    should_be_ready = (record.in_service or record.power.state is PowerState.ON) and record.want in (None, *KEEPS_ON)
    if should_be_ready and not draft.node.ready and record.failure not in (Failure.LOST, Failure.WAKE):
        draft.fail(Failure.LOST, "Its Node is not Ready, and it is not known to be off")
    elif record.failure is Failure.LOST and draft.booted:
        draft.clear_failure()
        record.reason = "Its Node is Ready again"
    elif record.failure is Failure.DEVICES and draft.booted and not operations.missing_devices(draft):
        draft.clear_failure()
        record.reason = "Its devices have appeared"
    # A reboot takes no longer than this. After it, the machine no longer counts towards its group's minimum.
    if draft.lasted("lost", record.in_service and not draft.booted) > draft.timing.boot:
        take_out_of_service(draft)
    tainted = record.in_service and draft.node.marks.hard_taint and not taint_removal_pending(record, draft.node)
    if draft.lasted("abandoned taint", tainted) > ABANDONED_TAINT_SECONDS:
        hand_back(draft)


def _name_phase(draft: Draft) -> None:
    record, facts, claim = draft.record, draft.facts, draft.record.claim
    wanted_on = claim.reason if claim and claim.lasting and claim.want in (*KEEPS_ON, Want.EXCLUSIVE) else ""
    record.standing_hold = draft.node.standing_hold or facts.conflict or facts.standing_hold or wanted_on
    if facts.conflict and not draft.booted:
        record.reason = f"It is left alone: {facts.conflict}"
    phase = phase_of(record)
    if phase is not record.phase:
        if record.phase is Phase.ASLEEP:
            record.asleep_seconds += max(0, facts.now - record.since)
        elif record.phase is Phase.SHUT_DOWN and not (record.operation or draft.booted):
            record.reason = "It is no longer kept off by hand"
        record.phase, record.since = phase, facts.now
    only_closed = record.want is Want.PRIVATE or (record.want is Want.CLOSED and not record.hold)
    if phase is Phase.CLOSED and claim and only_closed and not record.failure:
        record.reason = f"It takes no new pods: {claim.reason}"
    if phase is Phase.SHUT_DOWN:
        seen = {PowerState.OFF: "", PowerState.ON: ", but it is running"}.get(record.power.state, ", and may be off")
        record.reason = f"It was shut down by hand{seen}"
