"""What we do to a machine, one step at a time.

    off, idle:   drain --> power-off          on:   power-on --> verify --> hand back
    exclusive:   (power-on --> verify -->) drain       reboot: see `restarts`

`start` chooses the first step for the deciding claim, and `follow` sees whether the present one is over.
"""

from __future__ import annotations

from msgspec.structs import replace

from . import restarts
from .claims import KEEPS_ON, ClaimStatus, Want
from .moves import (
    begin,
    begin_drain,
    begin_power_on,
    drop_served_claim,
    end_claim,
    hand_back,
    is_overdue,
    limit_of,
    may_disrupt,
    refuse,
    stay_on,
    within_limit,
)
from .observations import SIGNS_OF_LIFE, doubt_ready, take_out_of_service
from .record import Failure, Operation, PowerState, Step
from .state import Done, Draft, Job, Result


def start(draft: Draft) -> None:
    record, claim = draft.record, draft.record.claim
    want, is_off = claim.want if claim else None, record.power.state is PowerState.OFF
    seconds_off = draft.lasted("off for a restart", want is Want.REBOOT and is_off)
    if claim is None or (want is Want.ON and draft.booted):
        _return_to_service(draft)
    elif want in (Want.OFF, Want.IDLE) and is_off:
        draft.end_requests(Want.OFF, Want.IDLE)
    elif want in (Want.STAY_OFF, Want.CLOSED) or claim.status is ClaimStatus.MET:
        take_out_of_service(draft)
    elif want is Want.REBOOT:
        restarts.start(draft, claim, seconds_off)
    elif want in (*KEEPS_ON, Want.EXCLUSIVE) and not draft.booted:
        # For a lasting claim, do not keep sending packets to a machine that is running or that failed to boot.
        pointless = record.in_service or record.power.state is PowerState.ON or _is_quarantined(draft)
        if not (draft.facts.conflict or (claim.lasting and pointless)):
            begin_power_on(draft, claim.want, claim.reason)
    elif want is Want.IDLE or (want is not Want.PRIVATE and may_disrupt(draft)):
        begin_drain(draft, claim.want, claim.reason)


def follow(draft: Draft, operation: Operation) -> None:
    match operation.step:
        case Step.DRAIN:
            _follow_drain(draft, operation)
        case Step.POWER_OFF:
            _follow_power_off(draft, operation)
        case Step.POWER_ON:
            _follow_power_on(draft, operation)
        case Step.REBOOT:
            restarts.follow_reboot(draft, operation)
        case Step.VERIFY:
            _follow_verify(draft, operation)


def finish_job(draft: Draft, operation: Operation, done: Done) -> None:
    """A job of the present step has ended."""
    memory, result, claim = draft.memory, done.result, draft.record.claim
    memory.obstacle = done.detail or memory.obstacle
    memory.accepted |= result is Result.SENT
    if done.order.job is Job.POWER_ON or not (memory.unsent or operation.step is Step.DRAIN):
        return
    if result is Result.CLEAR and not (claim and claim.want is operation.serves):
        return
    if result is Result.CLEAR and claim and claim.want is Want.REBOOT:
        restarts.switch(draft, claim)
    elif result is Result.CLEAR and operation.serves is Want.EXCLUSIVE:
        end_claim(draft, ClaimStatus.MET)
        draft.set_operation(None, "It is drained")
    elif result is Result.CLEAR:
        begin(draft, Step.POWER_OFF, operation.serves, "Powering it off: it is drained and idle")
        take_out_of_service(draft)
    elif result is Result.PAUSED:
        stay_on(draft, done.detail)
        draft.record.hold = done.detail
    elif result is Result.HELD:
        refuse(draft, done.detail)
    elif result is Result.REFUSED and (operation.serves is Want.REBOOT or operation.step is Step.REBOOT):
        refuse(draft, f"it could not be restarted ({done.detail})", Failure.REBOOT)
    elif result is Result.REFUSED:
        refuse(draft, f"it could not be powered off ({done.detail})", Failure.POWER_OFF)


def missing_devices(draft: Draft) -> list[str]:
    return sorted({*draft.record.devices, *draft.facts.devices} - draft.node.working_devices)


def _has_restarted(draft: Draft, operation: Operation) -> bool:
    return bool(operation.boot_id) and restarts.has_new_boot(draft, operation.boot_id)


def _is_back_from_restart(draft: Draft, operation: Operation) -> bool:
    return restarts.shows_later_boot(draft, operation) and draft.booted


def _is_quarantined(draft: Draft) -> bool:
    """Only claims that keep a machine on wait for a quarantine to end.

    The others that wake it are tried once, and then fail.
    """
    return bool(draft.record.no_wake_before) and draft.record.want in KEEPS_ON


def _return_to_service(draft: Draft) -> None:
    if draft.record.in_service:
        draft.end_requests(Want.ON)
    elif draft.booted:
        begin(draft, Step.VERIFY, None, "It is running, and is checked before it takes pods")


# Going off.


def _follow_drain(draft: Draft, operation: Operation) -> None:
    claim = draft.record.claim
    if draft.record.power.state is PowerState.OFF or _is_back_from_restart(draft, operation):
        draft.set_operation(None, draft.record.reason)
    elif claim is None or claim.want is not operation.serves:
        stay_on(draft, claim.reason if claim else "nobody wants it drained any more")
    elif operation.serves is Want.IDLE and not draft.node.marks.hard_taint:
        stay_on(draft, "Cluster Autoscaler took it back")
    elif operation.serves is Want.IDLE and draft.record.standing_hold:
        stay_on(draft, draft.record.standing_hold)
    elif _has_restarted(draft, operation) and operation.serves is not Want.REBOOT:
        stay_on(draft, "it has restarted meanwhile")
    elif is_overdue(draft, operation):
        refuse(draft, f"it was not drained in {within_limit(draft, operation)}")


def _follow_power_off(draft: Draft, operation: Operation) -> None:
    record, memory, claim = draft.record, draft.memory, draft.record.claim
    if record.power.state is PowerState.OFF and not memory.job:
        draft.clear_failure()
        draft.set_operation(None, record.reason)
        record.hold, record.no_sleep_before, record.refusals = "", 0, 0
    elif _is_back_from_restart(draft, operation):
        draft.set_operation(None, "It has restarted")
    elif operation.serves and claim and claim.want is operation.serves and _has_restarted(draft, operation):
        drop_served_claim(draft)
    elif is_overdue(draft, operation):
        _give_up_power_off(draft, operation)
    elif operation.serves and not (claim and claim.want is operation.serves):
        record.operation = replace(operation, serves=None)
        record.reason = f"It may be going off, which is awaited first: {claim.reason}" if claim else record.reason
    elif not operation.serves and memory.unsent and not memory.job:
        stay_on(draft, claim.reason if claim else "nobody wants it off any more")


def _give_up_power_off(draft: Draft, operation: Operation) -> None:
    within = f"within {within_limit(draft, operation)}"
    if draft.memory.reading in SIGNS_OF_LIFE and restarts.may_force_off(draft, operation):
        begin(draft, Step.POWER_OFF, operation.serves, f"Cutting its power: it did not go off {within}", forced=True)
    elif draft.memory.unsent or draft.memory.reading in SIGNS_OF_LIFE:
        refuse(draft, f"it did not power off {within}", Failure.POWER_OFF)
    else:
        doubt_ready(draft)
        refuse(draft, f"it was not seen to power off {within}", Failure.POWER_OFF)
        draft.fail(Failure.POWER_OFF, f"It was told to power off, and was seen neither on nor off {within}")


# Coming on.


def _follow_power_on(draft: Draft, operation: Operation) -> None:
    record, memory, claim = draft.record, draft.memory, draft.record.claim
    wanted = claim and claim.status is ClaimStatus.OPEN and claim.want in (*KEEPS_ON, Want.EXCLUSIVE, Want.REBOOT)
    if not draft.node.ready:
        take_out_of_service(draft)
    if draft.booted:
        if operation.serves:
            record.boot_seconds = memory.waited
        begin(draft, Step.VERIFY, operation.serves, "It has booted, and is checked before it takes pods")
    elif operation.serves and not wanted:
        _stop_waking(draft, operation, "The wake was cancelled, and the machine may be starting")
    elif operation.serves:
        if is_overdue(draft, operation):
            _fail_wake(draft, operation)
    elif claim and wanted and not (claim.lasting and _is_quarantined(draft)):
        draft.put_claim(replace(claim, acted=claim.want is Want.REBOOT))
        begin_power_on(draft, claim.want, claim.reason)
        draft.memory.unsent = False
    elif record.power.state is PowerState.OFF or (record.want is Want.OFF and record.power.state is PowerState.ON):
        draft.set_operation(None, record.reason)
    elif is_overdue(draft, operation):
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
    why = f"It did not become Ready within {within_limit(draft, operation)}"
    if claim and not claim.lasting:
        draft.put_claim(replace(claim, status=ClaimStatus.FAILED, until=draft.facts.now + draft.timing.boot))
    elif claim and claim.want not in KEEPS_ON:
        end_claim(draft, ClaimStatus.FAILED)
    _stop_waking(draft, operation, why)
    draft.fail(Failure.WAKE, why)
    record.no_wake_before = draft.after_pause(draft.timing.quarantine, record.failures)
    record.failures += 1


def _follow_verify(draft: Draft, operation: Operation) -> None:
    record, missing = draft.record, missing_devices(draft)
    ends_restart = restarts.shows_later_boot(draft, operation)
    if not draft.booted or record.want in (Want.OFF, Want.STAY_OFF):
        draft.set_operation(None, "It was not taken into service")
        if ends_restart:
            end_claim(draft, ClaimStatus.FAILED)
            draft.fail(Failure.REBOOT, "It restarted, and its Node did not stay Ready")
        return
    # Cluster Autoscaler would wake another machine for pods that this one cannot take yet.
    if (missing or draft.node.starting) and draft.memory.waited <= limit_of(draft, operation):
        return
    draft.set_operation(None, "It is ready")
    if ends_restart:
        end_claim(draft, ClaimStatus.FAILED if missing else ClaimStatus.MET)
        draft.clear_failure()
        record.hold, record.no_sleep_before, record.refusals = "", 0, 0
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
