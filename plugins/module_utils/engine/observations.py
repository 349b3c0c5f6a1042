"""Is it on? Only the code here calls a machine on or off, and only from what its kubelet or a probe shows."""

from __future__ import annotations

from ..power.control import PowerReading
from .record import Evidence, Failure, Operation, Power, PowerState, Step
from .state import Done, Draft, Result

# Kubernetes marks a silent Node within a minute. One that is Ready for this long has a running kubelet.
STALE_READY_SECONDS = 180
# A BMC may still say off for this long after it was told to power on.
POWER_ON_LAG_SECONDS = 10
# One failed probe does not overturn what earlier ones showed.
UNREADABLE_SECONDS = 30

_NOT_KNOWN = "It is not known whether it is on"
SIGNS_OF_LIFE = (PowerReading.SWITCH_ON, PowerReading.ANSWERS)
_OFF_REASONS = {
    Evidence.SWITCH: "It is off, says its BMC or status command",
    Evidence.NETWORK: "It is off: it is silent on the network",
    Evidence.KUBELET: "It is off: its kubelet is silent, and there is nothing else to ask",
}


def observe_node(draft: Draft) -> None:
    record, node = draft.record, draft.node
    outlived = draft.lasted("stale Ready", node.ready and not draft.booted) > STALE_READY_SECONDS
    if outlived and record.power.state is PowerState.OFF:
        draft.fail(Failure.POWER_OFF, "It seemed to be off, but its kubelet still reports")
        draft.keep_on("it seemed to be off, but its kubelet still reports")
    if outlived or not node.ready:
        record.ready_id_at_power_off = ""
    if draft.booted:
        _set_power(draft, PowerState.ON, Evidence.KUBELET)
    elif record.power.state is PowerState.ON and record.power.evidence is Evidence.KUBELET:
        _set_power(draft, PowerState.UNKNOWN, Evidence.KUBELET)
        draft.memory.next_probe_at = 0
    elif record.power.state is PowerState.OFF and draft.facts.conflict:
        forget_power(draft)


def observe_probe(draft: Draft, done: Done) -> None:
    record, result = draft.record, done.result
    if draft.lasted("unreadable", result is Result.ERROR and record.power.state is PowerState.OFF) > UNREADABLE_SECONDS:
        forget_power(draft)
    if result is Result.ERROR:
        draft.memory.obstacle = draft.memory.obstacle or done.detail
        # Only the first error is stored. The errors' wording may differ each time, and each change is a write and an
        # Event.
        is_unknown = not (record.operation or record.power.evidence) and record.power.state is PowerState.UNKNOWN
        if is_unknown and not record.reason.startswith(_NOT_KNOWN):
            record.reason = f"{_NOT_KNOWN}: {done.detail}"
    elif result in SIGNS_OF_LIFE:
        _seen_on(draft, Evidence.SWITCH if result is PowerReading.SWITCH_ON else Evidence.NETWORK)
    elif draft.facts.conflict:
        return
    elif result is PowerReading.SWITCH_OFF:
        if not (record.step is Step.POWER_ON and draft.memory.waited < POWER_ON_LAG_SECONDS):
            _seen_off(draft, Evidence.SWITCH)
    elif result in (PowerReading.SILENT, PowerReading.NOTHING_TO_ASK):
        _seen_silent(draft, Evidence.NETWORK if result is PowerReading.SILENT else Evidence.KUBELET)


def forget_power(draft: Draft) -> None:
    _set_power(draft, PowerState.UNKNOWN, Evidence.NONE)


def doubt_ready(draft: Draft) -> None:
    """The machine may have gone off unnoticed, so its Node's Ready status proves nothing yet."""
    draft.record.ready_id_at_power_off = draft.node.ready_id
    _set_power(draft, PowerState.UNKNOWN, Evidence.KUBELET)


def may_be_restarting(power: Power, now: float, boot_seconds: float) -> bool:
    """A machine that falls silent by itself may be in its firmware, on the way back."""
    return power.state is PowerState.UNKNOWN and bool(power.evidence) and now - power.since < boot_seconds


def _seen_on(draft: Draft, evidence: Evidence) -> None:
    record = draft.record
    if record.power.state is PowerState.OFF and not record.operation:
        starting = Operation(step=Step.POWER_ON, since=draft.facts.now, limit=draft.timing.boot)
        draft.set_operation(starting, "It was switched on from outside")
        draft.memory.unsent = False
    if not draft.booted:
        _set_power(draft, PowerState.ON, evidence)


def _seen_silent(draft: Draft, evidence: Evidence) -> None:
    """A firewall or a machine that is starting is silent too. So silence needs a second sign before it means off."""
    record, operation = draft.record, draft.record.operation
    kubelet_silent = draft.facts.connected and not draft.node.ready
    if operation and operation.step is Step.POWER_OFF and not draft.memory.unsent:
        if kubelet_silent or (operation.answered and draft.memory.accepted):
            _seen_off(draft, evidence)
    elif draft.booted or record.power.state is PowerState.OFF:
        return
    elif record.power.state is PowerState.ON:
        _set_power(draft, PowerState.UNKNOWN, record.power.evidence)
    elif kubelet_silent and not operation:
        if may_be_restarting(record.power, draft.facts.now, draft.timing.boot):
            take_out_of_service(draft)
        else:
            _seen_off(draft, evidence)


def _seen_off(draft: Draft, evidence: Evidence) -> None:
    record = draft.record
    if record.power.state is not PowerState.OFF:
        record.reason = _OFF_REASONS[evidence]
        if record.failure is Failure.LOST:
            draft.fail(Failure.LOST, "It went off by itself, and is woken last")
    _set_power(draft, PowerState.OFF, evidence)
    take_out_of_service(draft)
    record.ready_id_at_power_off = draft.node.ready_id


def take_out_of_service(draft: Draft) -> None:
    record = draft.record
    if record.in_service:
        record.in_service, record.devices = False, tuple(sorted(draft.node.devices))
        record.failures += record.failure is Failure.LOST


def _set_power(draft: Draft, state: PowerState, evidence: Evidence) -> None:
    known = draft.record.power
    if (known.state, known.evidence) != (state, evidence):
        draft.record.power = Power(state, evidence, known.since if known.state is state else draft.facts.now)
