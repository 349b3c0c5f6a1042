"""How a reboot claim is served. It is bound to one boot, and is met only by a later one.

warm:   drain --> reboot --> verify          cold:   drain --> power-off --> (pause) --> power-on --> verify
"""

from __future__ import annotations

from msgspec.structs import replace

from .claims import Claim, ClaimStatus, Want
from .moves import begin, begin_drain, begin_power_on, end_claim, is_overdue, may_disrupt, refuse, stay_on, within_limit
from .observations import take_out_of_service
from .record import Failure, Operation, PowerState, Step
from .state import Draft

# Long enough for the power rails to fall, so that a card really starts afresh.
OFF_SECONDS = 10
# Kubernetes needs some rounds of its controllers to delete the pods and detach their volumes.
FENCED_SECONDS = 90


def start(draft: Draft, claim: Claim, seconds_off: float) -> None:
    record = draft.record
    if claim.status is not ClaimStatus.OPEN or draft.facts.conflict or not (claim.acted or may_disrupt(draft)):
        return
    if not claim.boot_id:
        draft.put_claim(claim := replace(claim, boot_id=draft.node.boot_id))
    if has_new_boot(draft, claim.boot_id):
        take_out_of_service(draft)
        begin(draft, Step.VERIFY, Want.REBOOT, "It has restarted, and is checked")
    elif record.power.state is PowerState.OFF or (claim.acted and record.power.state is PowerState.UNKNOWN):
        needed = FENCED_SECONDS if record.fenced else OFF_SECONDS * claim.acted
        if record.power.state is PowerState.UNKNOWN or seconds_off >= needed:
            draft.put_claim(replace(claim, acted=True))
            begin_power_on(draft, Want.REBOOT, claim.reason)
    elif claim.acted:
        end_claim(draft, ClaimStatus.FAILED)
        draft.fail(Failure.REBOOT, "Its restart was cut short, and it has not come back with a new boot")
    else:
        begin_drain(draft, Want.REBOOT, claim.reason)


def switch(draft: Draft, claim: Claim) -> None:
    """Begin the restart of a machine that has been drained."""
    draft.put_claim(replace(claim, acted=True))
    if claim.restart.cold:
        begin(draft, Step.POWER_OFF, Want.REBOOT, f"Powering it off and on: {claim.reason}")
    else:
        begin(draft, Step.REBOOT, Want.REBOOT, f"Rebooting it: {claim.reason}")
    # A Node that is not Ready has a boot ID too, and the guard needs it.
    draft.record.operation = draft.record.operation and replace(draft.record.operation, boot_id=claim.boot_id)


def follow_reboot(draft: Draft, operation: Operation) -> None:
    record, memory, claim = draft.record, draft.memory, draft.record.claim
    if has_new_boot(draft, operation.boot_id):
        draft.set_operation(None, "It has rebooted")
    elif operation.serves and not (claim and claim.want is operation.serves):
        record.operation = replace(operation, serves=None)
    elif not operation.serves and memory.unsent and not memory.job:
        stay_on(draft, claim.reason if claim else "nobody wants it rebooted any more")
    elif is_overdue(draft, operation):
        outcome = "did not reboot" if draft.booted else "was not Ready after a reboot"
        why = f"it {outcome} within {within_limit(draft, operation)}"
        refuse(draft, why)
        draft.fail(Failure.REBOOT, f"I{why[1:]}")


def may_force_off(draft: Draft, operation: Operation) -> bool:
    """Whether to cut the power of a machine that was asked to go off for a restart, and has not."""
    claim = draft.record.claim
    served = claim is not None and claim.want is operation.serves and claim.restart.may_cut_power
    return served and not (operation.forced or draft.memory.unsent)


def shows_later_boot(draft: Draft, operation: Operation) -> bool:
    """Whether the operation serves a reboot claim, and the Node shows a later boot than the claim names."""
    claim = draft.record.claim
    if claim is None or claim.status is not ClaimStatus.OPEN or not (claim.want is operation.serves is Want.REBOOT):
        return False
    return claim.boot_id not in ("", draft.node.boot_id)


def has_new_boot(draft: Draft, boot_id: str) -> bool:
    return draft.booted and draft.node.boot_id != boot_id
