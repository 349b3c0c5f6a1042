"""The state machine of one machine. Pure: the time, the Node and the outcome of all slow work are arguments.

on --Release--> checking --clear--> stopping --seen off--> asleep --Wake--> waking --Ready, with devices--> on
checking, stopping --refused or timed out--> on, with a hold      on --not Ready--> lost --seen off--> asleep
waking --timed out--> failed --> quarantined --> asleep           any --annotation--> shut-down
"""

from __future__ import annotations

from typing import Any

import msgspec
from msgspec.structs import replace

from .config import Timing
from .record import Cordon, Demand, Failure, Phase
from .state import TAINTED_PHASES, Cancel, Done, Event, Job, Release, Result, State, Wake, awaits_lift
from .view import View

# Kubernetes marks a silent Node within a minute. One that is Ready for this long has a running kubelet.
STALE_READY_SECONDS = 180
# No drain of Cluster Autoscaler's lasts this long: it failed to lift its taint.
ABANDONED_TAINT_SECONDS = 3600
_RETRY_SECONDS = 1
_WRITE_SECONDS = 10
_MOST_DOUBLINGS = 5


class Facts(msgspec.Struct, frozen=True, kw_only=True):
    node: View
    now: float
    watched_since: float | None  # None while the API server does not answer.
    timing: Timing
    can_power_off: bool
    devices: frozenset[str]  # Those that the config promises.

    def waited(self, since: float) -> float:
        """Time counts only while we can see the cluster, or an outage would read as machines failing."""
        return 0 if self.watched_since is None else self.now - max(since, self.watched_since)


def step(state: State, event: Event, facts: Facts) -> tuple[State, Job | None]:
    """The next state, and the job to start now."""
    match event:
        case Wake():
            state = _wake(state, event, facts)
        case Release() if state.phase in (Phase.ON, Phase.LOST):
            state = _enter(state, Phase.CHECKING, facts, "Cluster Autoscaler no longer needs it")
        case Release() | Cancel():
            state = _cancel(state, facts)
        case Done():
            job, outdated, state = state.job, state.job_outdated, replace(state, job=None, job_outdated=False)
            state = state if outdated else _finish(state, job, event, facts)
    state = _follow(state, facts)
    job = _due_job(state, facts)
    return (replace(state, job=job) if job else state), job


def has_booted(state: State, node: View) -> bool:
    return node.ready and node.life != state.stale_life


def can_wake(state: State, node: View) -> bool:
    """A machine that an admin cordoned would boot and take no pod."""
    if state.counted or state.cordon is Cordon.ADMIN:
        return False
    return state.phase in (Phase.ASLEEP, Phase.STOPPING) or (state.phase is Phase.CHECKING and node.ready)


def _enter(state: State, phase: Phase, facts: Facts, reason: str, **changes: Any) -> State:
    slept = max(0, facts.now - state.since) if state.phase is Phase.ASLEEP else 0
    fresh = replace(
        State.resume(state.record),
        phase=phase,
        since=facts.now,
        reason=reason,
        failure=Failure.NONE,
        demand=Demand.NONE,
        asleep_seconds=state.asleep_seconds + slept,
        job=state.job,
        job_outdated=state.job is not None,
        tainted_at=state.tainted_at,
    )
    return replace(fresh, **changes)


def _hand_back(state: State, facts: Facts, reason: str, **changes: Any) -> State:
    return _enter(state, Phase.ON, facts, reason, returned=facts.now, **changes)


def _later(facts: Facts, seconds: float, times: int) -> float:
    return facts.now + seconds * (1 << min(times, _MOST_DOUBLINGS))


def _refuse(state: State, facts: Facts, why: str, failure: Failure = Failure.NONE) -> State:
    """Stay on. The hold stops the next drain, and for longer each time."""
    until = _later(facts, facts.timing.refusal_pause, state.refusals)
    changes = {"hold": why, "not_before": until, "refusals": state.refusals + 1, "failure": failure}
    back = _hand_back(state, facts, f"It stays on: {why}", **changes)
    return back if facts.node.ready else replace(back, phase=Phase.LOST, failure=failure or Failure.LOST)


def _sleep(state: State, facts: Facts, reason: str, **changes: Any) -> State:
    node = facts.node
    changes |= {"stale_life": node.life if node.ready else "", "devices": tuple(sorted(node.devices))}
    return _enter(state, Phase.ASLEEP, facts, reason, hold="", not_before=0, **changes)


def _wake(state: State, wake: Wake, facts: Facts) -> State:
    if state.phase is Phase.CHECKING:
        return _hand_back(state, facts, f"It stays on: {wake.reason}")
    if state.phase is Phase.STOPPING:
        return replace(state, demand=wake.demand, reason=f"It will be woken once it is off: {wake.reason}")
    changes = {"demand": wake.demand, "since": wake.at, "next_job_at": wake.at, "wakes": state.wakes + 1}
    return _enter(state, Phase.WAKING, facts, f"Waking it: {wake.reason}", **changes)


def _cancel(state: State, facts: Facts) -> State:
    if state.phase is Phase.FAILED:
        return _quarantine(state, facts)
    if state.phase is Phase.STOPPING and state.demand:
        return replace(state, demand=Demand.NONE, reason="Powering it off: the wake was cancelled")
    if state.phase is Phase.WAKING and not has_booted(state, facts.node):
        return _enter(state, Phase.ASLEEP, facts, "The wake was cancelled")
    return state


def _quarantine(state: State, facts: Facts) -> State:
    until = _later(facts, facts.timing.quarantine, max(0, state.failures - 1))
    return _enter(state, Phase.QUARANTINED, facts, state.reason, failure=Failure.WAKE, not_before=until)


def _finish(state: State, job: Job | None, done: Done, facts: Facts) -> State:
    result, timing = done.result, facts.timing
    # A failed probe says less than the failed request before it.
    obstacle = (state.obstacle or done.detail) if job is Job.PROBE else (done.detail or state.obstacle)
    state = replace(state, next_job_at=facts.now + _RETRY_SECONDS, obstacle=obstacle)
    if job is Job.INSPECT:
        return replace(state, hold=done.detail, next_job_at=facts.now + timing.hold_recheck)
    if job is Job.WAKE:
        return replace(state, next_job_at=facts.now + timing.wake_repeat)
    if job is Job.PROBE:
        return _probed(state, result, facts)
    if job is Job.CHECK and result is Result.CLEAR:
        return _enter(state, Phase.STOPPING, facts, "Powering it off: it is drained and idle", untouched=True)
    if result is Result.HELD and (job is Job.CHECK or state.untouched):
        return _refuse(state, facts, done.detail)
    if result is Result.PAUSED and (job is Job.CHECK or state.untouched):
        return _hand_back(state, facts, f"It stays on: {done.detail}", hold=done.detail)
    if result is Result.REFUSED and state.untouched:
        return _refuse(state, facts, f"it could not be powered off ({done.detail})", Failure.POWER_OFF)
    if job is Job.CHECK:
        return state
    untouched, sent = state.untouched and result is Result.NOT_YET, result is Result.SENT
    pause = _RETRY_SECONDS if sent else timing.wake_repeat
    return replace(state, untouched=untouched, sent=sent, may_power_off=False, next_job_at=facts.now + pause)


def _probed(state: State, result: Result, facts: Facts) -> State:
    # A firewall is silent too, so silence needs a second witness.
    witnessed = not facts.node.ready or (state.answered and state.sent)
    if result is Result.OFF or (result is Result.SILENT and witnessed):
        if state.phase is Phase.LOST:
            why = "It went off by itself, and is woken last"
            return _sleep(state, facts, why, failure=state.failure or Failure.LOST, failures=state.failures + 1)
        off = _sleep(state, facts, "It is off", refusals=0)
        return _wake(off, Wake(state.demand, "it was needed again", facts.now), facts) if state.demand else off
    if state.phase is Phase.LOST:
        return replace(state, next_job_at=facts.now + facts.timing.wake_repeat)
    state = replace(state, answered=state.answered or result is Result.ON)
    return state if state.sent else replace(state, may_power_off=True, next_job_at=facts.now)


def _note(state: State, facts: Facts) -> State:
    """Bookkeeping that is the same in every phase."""
    node, marks = facts.node, facts.node.marks
    cordon = state.cordon if marks.cordoned else Cordon.NONE
    if marks.cordoned and not cordon:
        # Cluster Autoscaler cordons in the very update that taints.
        with_taint = marks.hard_taint and not state.tainted_at and state.phase in (Phase.UNKNOWN, Phase.ON, Phase.LOST)
        cordon = Cordon.AUTOSCALER if with_taint and not node.shut_down else Cordon.ADMIN
    # A starting Cluster Autoscaler strips the taint from every machine that is counted.
    stripped = not marks.hard_taint and marks.record is not None and marks.record.phase in TAINTED_PHASES
    # It may ask again for one that has arrived until that is stored. A failing write must not stop all wakes.
    arriving = state.upcoming or (state.counted and facts.now - state.since < _WRITE_SECONDS)
    return replace(
        state,
        cordon=cordon,
        standing_hold=node.standing_hold or ("" if facts.can_power_off else "it has no power-off method"),
        stale_life=state.stale_life if node.ready else "",
        tainted_at=(state.tainted_at or facts.now) if marks.hard_taint else 0,
        forgotten=(state.upcoming and state.forgotten) or (arriving and stripped),
    )


def _follow(state: State, facts: Facts) -> State:
    """What the Node and the clock imply."""
    node = facts.node
    if node.unreadable:
        why = f"It is left alone. {node.unreadable}"
        return state if state.reason == why else _enter(state, Phase.UNKNOWN, facts, why)
    state = _note(state, facts)
    if node.shut_down:
        already = state.phase is Phase.SHUT_DOWN
        return state if already else _enter(state, Phase.SHUT_DOWN, facts, "It was shut down by hand")
    match state.phase:
        case Phase.UNKNOWN if node.ready:
            return _enter(state, Phase.ON, facts, "It was found running")
        case Phase.SHUT_DOWN if node.ready:
            return _hand_back(state, facts, "It was woken by hand")
        case Phase.UNKNOWN | Phase.SHUT_DOWN:
            return _sleep(state, facts, "It was found off")
        case Phase.ON | Phase.LOST:
            return _follow_running(state, facts)
        case Phase.CHECKING | Phase.STOPPING:
            return _follow_leaving(state, facts)
        case Phase.WAKING:
            return _follow_waking(state, facts)
    return _follow_resting(state, facts)


def _follow_running(state: State, facts: Facts) -> State:
    if state.phase is Phase.ON and not facts.node.ready:
        return _enter(state, Phase.LOST, facts, "Its Node is no longer Ready", failure=Failure.LOST)
    if state.phase is Phase.LOST and facts.node.ready:
        return _enter(state, Phase.ON, facts, "Its Node is Ready again")
    if state.tainted_at and facts.waited(max(state.tainted_at, state.returned)) > ABANDONED_TAINT_SECONDS:
        return replace(state, returned=facts.now)
    if state.failure is Failure.DEVICES and not _missing_devices(state, facts):
        return _enter(state, Phase.ON, facts, "Its devices have appeared")
    return state


def _follow_leaving(state: State, facts: Facts) -> State:
    waited = facts.waited(state.since)
    if state.phase is Phase.CHECKING:
        if not facts.node.marks.hard_taint:
            return _hand_back(state, facts, "It stays on: Cluster Autoscaler took it back")
        late = waited > facts.timing.drain and bool(state.obstacle)
        return _refuse(state, facts, state.obstacle) if late else state
    # No pod may come back while a job that could still power the machine off is running.
    if waited <= facts.timing.power_off or state.job:
        return state
    why = f"it did not power off within {facts.timing.power_off:g} s" + _because(state)
    return _refuse(state, facts, why, Failure.POWER_OFF)


def _because(state: State) -> str:
    return f" ({state.obstacle})" if state.obstacle else ""


def _missing_devices(state: State, facts: Facts) -> list[str]:
    return sorted({*state.devices, *facts.devices} - facts.node.working_devices)


def _follow_waking(state: State, facts: Facts) -> State:
    node, timing, waited = facts.node, facts.timing, facts.waited(state.since)
    # Resuming from a short suspend changes nothing on the Node.
    if has_booted(state, node) or (node.ready and waited > STALE_READY_SECONDS):
        state = replace(state, ready_at=state.ready_at or facts.now)
        missing = _missing_devices(state, facts)
        # Cluster Autoscaler would wake another machine for pods that this one cannot take yet.
        if (missing or node.starting) and facts.waited(state.ready_at) <= timing.devices:
            return state
        took = max(0, state.ready_at - state.since) if state.demand else state.boot_seconds
        kept = {"boot_seconds": took, "forgotten": state.forgotten}
        arrived = _hand_back(state, facts, "It is ready", failures=0, not_before=0, **kept)
        if missing:
            why = f"It is on, but still lacks {', '.join(missing)} after {timing.devices:g} s"
            return replace(arrived, reason=why, failure=Failure.DEVICES, failures=state.failures + 1)
        return arrived
    if waited <= timing.boot:
        return state
    why = f"It did not become Ready within {timing.boot:g} s" + _because(state)
    failed = _enter(state, Phase.FAILED, facts, why, failure=Failure.WAKE, failures=state.failures + 1)
    return failed if state.demand in (Demand.AUTOSCALER, Demand.SPARE) else _quarantine(failed, facts)


def _follow_resting(state: State, facts: Facts) -> State:
    waited = facts.waited(state.since)
    if has_booted(state, facts.node):
        return _follow_waking(_enter(state, Phase.WAKING, facts, "It was switched on from outside"), facts)
    if facts.node.ready and waited > STALE_READY_SECONDS:
        return _refuse(state, facts, "it seemed to be off, but its kubelet still reports", Failure.POWER_OFF)
    if state.phase is Phase.FAILED and waited > facts.timing.boot:
        return _quarantine(state, facts)
    if state.phase is Phase.QUARANTINED and facts.now >= state.not_before:
        return _enter(state, Phase.ASLEEP, facts, "Its last wake failed, and it is woken last", failure=Failure.WAKE)
    return state


def _due_job(state: State, facts: Facts) -> Job | None:
    node = facts.node
    if state.job or facts.now < state.next_job_at:
        return None
    match state.phase:
        case Phase.ON if facts.now >= state.not_before and not state.standing_hold and not awaits_lift(state, node):
            # The soft taint announces a drain. A hold that is found now spares the pods that drain.
            return Job.INSPECT if state.hold or node.marks.soft_taint else None
        case Phase.CHECKING:
            return Job.CHECK
        case Phase.STOPPING if state.may_power_off:
            # The cluster must know first, or a restart would take a dying machine for a running one.
            stored = node.marks.record
            known = stored is not None and (stored.phase, stored.since) == (state.phase, state.since)
            return Job.POWER_OFF if known and node.marks.hard_taint else None
        case Phase.STOPPING | Phase.LOST:
            return Job.PROBE
        case Phase.WAKING if state.demand and not has_booted(state, node):
            return Job.WAKE
    return None
