"""What we do to a machine, one step at a time.

    off, idle:   drain --> power-off          on:   power-on --> verify --> hand back
    exclusive:   (power-on --> verify -->) drain

`start` chooses the first step for the deciding claim, and `follow` sees whether the present one is over.
"""

from __future__ import annotations

from msgspec.structs import replace

from .claims import ClaimStatus, Want
from .observations import SIGNS_OF_LIFE, doubt_ready, forget_power, take_out_of_service
from .record import Failure, Operation, PowerState, Step
from .state import Done, Draft, Job, Result


def start(draft: Draft) -> None:
    record, claim = draft.record, draft.record.claim
    want = claim.want if claim else None
    if claim is None or (want is Want.ON and draft.booted):
        _return_to_service(draft)
    elif claim.want in (Want.OFF, Want.IDLE) and record.power.state is PowerState.OFF:
        draft.end_requests(Want.OFF, Want.IDLE)
    elif want is Want.STAY_OFF:
        take_out_of_service(draft)
    elif want in (Want.ON, Want.EXCLUSIVE) and not draft.booted:
        # A lasting claim is not served by sending packets to a running machine, or to one that failed, for ever.
        pointless = record.in_service or record.power.state is PowerState.ON or record.no_wake_before
        if claim.status is ClaimStatus.OPEN and not (draft.facts.conflict or (claim.lasting and pointless)):
            _begin_power_on(draft, claim.want, claim.reason)
    elif claim.status is ClaimStatus.OPEN and (
        want is Want.IDLE or claim.owner == record.runner or draft.facts.may_disrupt
    ):
        _begin(draft, Step.DRAIN, want, f"Making sure that it is drained: {claim.reason}")
        draft.clear_failure()
        if want is not Want.IDLE:
            take_out_of_service(draft)


def follow(draft: Draft, operation: Operation) -> None:
    match operation.step:
        case Step.DRAIN:
            _follow_drain(draft, operation)
        case Step.POWER_OFF:
            _follow_power_off(draft, operation)
        case Step.POWER_ON:
            _follow_power_on(draft, operation)
        case Step.VERIFY:
            _follow_verify(draft, operation)


def finish_job(draft: Draft, operation: Operation, done: Done) -> None:
    """A job of the present step has ended."""
    memory, result = draft.memory, done.result
    memory.obstacle = done.detail or memory.obstacle
    memory.accepted |= result is Result.SENT
    if done.order.job is Job.POWER_ON or not (memory.unsent or operation.step is Step.DRAIN):
        return
    if result is Result.CLEAR and operation.serves is Want.EXCLUSIVE:
        _end_claim(draft, ClaimStatus.MET)
        draft.set_operation(None, "It is drained")
    elif result is Result.CLEAR:
        _begin(draft, Step.POWER_OFF, operation.serves, "Powering it off: it is drained and idle")
        take_out_of_service(draft)
    elif result is Result.PAUSED:
        _stay_on(draft, done.detail)
        draft.record.hold = done.detail
    elif result is Result.HELD:
        _refuse(draft, done.detail)
    elif result is Result.REFUSED:
        _refuse(draft, f"it could not be powered off ({done.detail})", Failure.POWER_OFF)


def hand_back(draft: Draft) -> None:
    """Open the machine to pods, unless a claim keeps it closed."""
    record = draft.record
    if draft.booted:
        draft.end_requests(Want.ON)
    if (draft.booted or record.in_service) and not record.shut_down and record.want in (None, Want.ON):
        record.in_service, record.handed_back_at = True, max(draft.facts.now, record.handed_back_at + 0.001)


def missing_devices(draft: Draft) -> list[str]:
    return sorted({*draft.record.devices, *draft.facts.devices} - draft.node.working_devices)


def _begin(draft: Draft, step: Step, serves: Want | None, reason: str) -> None:
    facts = draft.facts
    boot_id = draft.node.boot_id if draft.booted and step in (Step.DRAIN, Step.POWER_OFF) else ""
    operation = Operation(step=step, serves=serves, since=facts.now, limit=_usual_limit(draft, step), boot_id=boot_id)
    draft.set_operation(operation, reason)


def _usual_limit(draft: Draft, step: Step) -> float:
    timing = draft.timing
    limits = {Step.DRAIN: timing.drain, Step.POWER_OFF: timing.power_off, Step.POWER_ON: timing.boot}
    return limits.get(step, timing.devices)


def limit_of(draft: Draft, operation: Operation) -> float:
    """An operation from format 1, or one that a module has left to the service, has none of its own."""
    return operation.limit or _usual_limit(draft, operation.step)


def _is_overdue(draft: Draft, operation: Operation) -> bool:
    """Never before it was tried, and never while a job could still switch the machine."""
    memory = draft.memory
    if operation.step is Step.POWER_OFF:
        was_tried = bool(memory.reading) and not (draft.record.runner and memory.unsent and not memory.obstacle)
    else:
        was_tried = bool(memory.obstacle) or not memory.unsent
    return was_tried and not memory.job and memory.waited > limit_of(draft, operation)


def _because(draft: Draft) -> str:
    return f" ({draft.memory.obstacle})" if draft.memory.obstacle else ""


def _has_restarted(draft: Draft, operation: Operation) -> bool:
    return bool(operation.boot_id) and draft.booted and draft.node.boot_id != operation.boot_id


def _end_claim(draft: Draft, status: ClaimStatus) -> None:
    if claim := draft.record.claim:
        draft.put_claim(replace(claim, status=status))


def _return_to_service(draft: Draft) -> None:
    if draft.record.in_service:
        draft.end_requests(Want.ON)
    elif draft.booted:
        _begin(draft, Step.VERIFY, None, "It is running, and is checked before it takes pods")


# Going off.


def _follow_drain(draft: Draft, operation: Operation) -> None:
    claim = draft.record.claim
    if draft.record.power.state is PowerState.OFF:
        draft.set_operation(None, draft.record.reason)
    elif claim is None or claim.want is not operation.serves:
        _stay_on(draft, claim.reason if claim else "nobody wants it drained any more")
    elif operation.serves is Want.IDLE and not draft.node.marks.hard_taint:
        _stay_on(draft, "Cluster Autoscaler took it back")
    elif operation.serves is Want.IDLE and draft.record.standing_hold:
        _stay_on(draft, draft.record.standing_hold)
    elif _has_restarted(draft, operation):
        _stay_on(draft, "it has restarted meanwhile")
    elif _is_overdue(draft, operation):
        _refuse(draft, f"it was not drained in {limit_of(draft, operation):g} s{_because(draft)}")


def _follow_power_off(draft: Draft, operation: Operation) -> None:
    record, memory, claim = draft.record, draft.memory, draft.record.claim
    if record.power.state is PowerState.OFF and not memory.job:
        draft.clear_failure()
        draft.set_operation(None, record.reason)
        record.hold, record.no_sleep_before, record.refusals = "", 0, 0
    elif operation.serves and claim and claim.want is operation.serves and _has_restarted(draft, operation):
        _drop_drain_claim(draft)
    elif _is_overdue(draft, operation):
        _give_up_power_off(draft, operation)
    elif operation.serves and not (claim and claim.want is operation.serves):
        record.operation = replace(operation, serves=None)
        record.reason = f"It may be going off, which is awaited first: {claim.reason}" if claim else record.reason
    elif not operation.serves and memory.unsent and not memory.job:
        _stay_on(draft, claim.reason if claim else "nobody wants it off any more")


def _give_up_power_off(draft: Draft, operation: Operation) -> None:
    within = f"within {limit_of(draft, operation):g} s{_because(draft)}"
    if draft.memory.unsent or draft.memory.reading in SIGNS_OF_LIFE:
        _refuse(draft, f"it did not power off {within}", Failure.POWER_OFF)
    else:
        doubt_ready(draft)
        _refuse(draft, f"it was not seen to power off {within}", Failure.POWER_OFF)
        draft.fail(Failure.POWER_OFF, f"It was told to power off, and was seen neither on nor off {within}")


def _drop_drain_claim(draft: Draft) -> None:
    """The claim that the drain or power-off served, if it still stands, has come to nothing."""
    operation, claim = draft.record.operation, draft.record.claim
    if operation and claim and claim.want is operation.serves:
        if claim.want is Want.EXCLUSIVE:
            _end_claim(draft, ClaimStatus.FAILED)
        else:
            draft.end_requests(claim.want)


def _stay_on(draft: Draft, why: str) -> None:
    _drop_drain_claim(draft)
    draft.set_operation(None, f"It stays on: {why}")
    hand_back(draft)


def _refuse(draft: Draft, why: str, failure: Failure = Failure.NONE) -> None:
    _stay_on(draft, why)
    draft.keep_on(why)
    if failure:
        draft.fail(failure, draft.record.reason)


# Coming on.


def _begin_power_on(draft: Draft, serves: Want, reason: str) -> None:
    record = draft.record
    # Someone who cannot reach a serving machine may be wrong about it. It stays open while its Node is Ready.
    if not draft.node.ready:
        take_out_of_service(draft)
    record.wakes += record.step is not Step.POWER_ON and not record.in_service
    _begin(draft, Step.POWER_ON, serves, f"Waking it: {reason}")
    draft.clear_failure()
    if record.power.state is PowerState.OFF:
        forget_power(draft)


def _follow_power_on(draft: Draft, operation: Operation) -> None:
    record, memory, claim = draft.record, draft.memory, draft.record.claim
    wanted = claim and claim.want in (Want.ON, Want.EXCLUSIVE)
    if not draft.node.ready:
        take_out_of_service(draft)
    if draft.booted:
        if operation.serves:
            record.boot_seconds = memory.waited
        _begin(draft, Step.VERIFY, operation.serves, "It has booted, and is checked before it takes pods")
    elif operation.serves and not wanted:
        _stop_waking(draft, operation, "The wake was cancelled, and the machine may be starting")
    elif operation.serves:
        if _is_overdue(draft, operation):
            _fail_wake(draft, operation)
    elif claim and wanted and not (claim.lasting and record.no_wake_before):
        _begin_power_on(draft, claim.want, claim.reason)
        draft.memory.unsent = False
    elif record.power.state is PowerState.OFF or (record.want is Want.OFF and record.power.state is PowerState.ON):
        draft.set_operation(None, record.reason)
    elif _is_overdue(draft, operation):
        draft.set_operation(None, record.problem or "It has not become Ready")


def _stop_waking(draft: Draft, operation: Operation, reason: str) -> None:
    """The last request may just have started the machine, so it gets the time of one more boot to show that."""
    if draft.memory.unsent and not draft.memory.job:
        draft.set_operation(None, "The wake ended before anything was sent")
    else:
        draft.set_operation(replace(operation, serves=None, since=draft.facts.now, waited=0), reason)
        draft.memory.unsent = False


def _fail_wake(draft: Draft, operation: Operation) -> None:
    record, claim = draft.record, draft.record.claim
    why = f"It did not become Ready within {limit_of(draft, operation):g} s{_because(draft)}"
    if claim and not claim.lasting:
        draft.put_claim(replace(claim, status=ClaimStatus.FAILED, until=draft.facts.now + draft.timing.boot))
    _stop_waking(draft, operation, why)
    draft.fail(Failure.WAKE, why)
    record.no_wake_before = draft.after_pause(draft.timing.quarantine, record.failures)
    record.failures += 1


def _follow_verify(draft: Draft, operation: Operation) -> None:
    record, missing = draft.record, missing_devices(draft)
    if not draft.booted or record.want in (Want.OFF, Want.STAY_OFF):
        draft.set_operation(None, "It was not taken into service")
        return
    # Cluster Autoscaler would wake another machine for pods that this one cannot take yet.
    if (missing or draft.node.starting) and draft.memory.waited <= limit_of(draft, operation):
        return
    draft.set_operation(None, "It is ready")
    hand_back(draft)
    record.no_wake_before = 0
    if missing:
        draft.fail(
            Failure.DEVICES, f"It is on, but still lacks {', '.join(missing)} after {limit_of(draft, operation):g} s"
        )
        record.failures += 1
    elif record.failure is not Failure.POWER_OFF:
        draft.clear_failure()
        record.failures = 0
