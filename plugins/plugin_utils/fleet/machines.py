"""Why a machine is on and when it may sleep, or why it is off."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ...module_utils.cluster.holds import pod_name
from ...module_utils.cluster.reservations import OWNER as RESERVATION
from ...module_utils.cluster.reservations import Reservation
from ...module_utils.engine.certificate import OWNER as CERTIFICATE
from ...module_utils.engine.claims import KEEPS_ON, Claim, ClaimStatus
from ...module_utils.engine.record import Cordon, Phase
from ...module_utils.engine.written_claims import KEEP_AWAKE
from ...module_utils.history.activity import Activity, reason_of
from ...module_utils.names import AUTOSCALER_SOFT_TAINT, MAY_SLEEP_LABEL
from ...module_utils.schedule import SCHEDULE, SPARE
from ..listing import counted
from .groups import describe_maximum
from .snapshot import SeenNode, Snapshot
from .words import length, moment, sentence, some

# How each claim that has no end time comes to an end.
_ENDS = {
    KEEP_AWAKE: "the annotation is removed",
    SPARE: "another idle machine is the spare",
    SCHEDULE: "other machines make up that minimum",
    CERTIFICATE: "its kubelet has a new certificate",
}


class Explanation(NamedTuple):
    why: str
    outlook: str = ""
    """When that may change."""
    may_sleep_at: float = 0
    """The earliest time, where nothing but time stands in the way."""


class _Keeper(NamedTuple):
    """One thing that keeps a machine on. It ends at a time, on a condition, or neither."""

    reason: str
    until: float = 0
    condition: str = ""


def explain(machine: SeenNode, fleet: Snapshot) -> Explanation:
    record = machine.record
    wanted = [describe_claim(claim, fleet.now) for claim in machine.claims(fleet.now) if claim.want in KEEPS_ON]
    if machine.view.unreadable:
        return Explanation("Its record cannot be read, so the autoscaler leaves it alone.")
    if machine.maintenance:
        return Explanation(_sentences([machine.maintenance.text, *wanted]))
    if machine.activity is Activity.SHUT_DOWN:
        although = f", although {some(wanted)}" if wanted else ""
        return Explanation("It was shut down by hand.", f"Only the wake playbook brings it back{although}.")
    if machine.summary is None and not machine.view.ready:
        outlook = f"It is not enrolled to be woken, although {some(wanted)}." if wanted else ""
        return Explanation("Its Node is not Ready, and Metalwake did not switch it off.", outlook)
    if machine.activity is Activity.ON and not record.operation:
        return _why_on(machine, fleet)
    if machine.activity is Activity.REPAIR:
        return Explanation(_sentences([reason_of(record, None), *wanted]))
    if machine.activity is Activity.WAKING:
        return Explanation(_sentences(wanted or [record.reason]), sentence(arrival(machine, fleet)[1]))
    if machine.activity is Activity.ASLEEP:
        why = _sentences([record.problem, *wanted]) or "It sleeps because nothing needed it."
        return Explanation(why, _next_wake(machine, fleet, is_wanted=bool(wanted)))
    retry = f"It is not woken again before {moment(record.no_wake_before, fleet.now)}." * bool(record.no_wake_before)
    return Explanation(_sentences([record.problem or record.reason or "it has not been seen yet", *wanted]), retry)


def describe_claim(claim: Claim, now: float) -> str:
    if claim.status is ClaimStatus.FAILED:
        return f"{claim.reason} ({claim.owner}, failed)"
    if not claim.lasting:
        return claim.reason
    end = f"until {moment(claim.until, now)}" if claim.until else "no end set"
    # The reason of a reservation names its owner.
    return f"{claim.reason} ({end if claim.owner.startswith(f'{RESERVATION}/') else f'{claim.owner}, {end}'})"


def describe_reservation(reservation: Reservation, now: float) -> str:
    kind, reason = "exclusive" if reservation.exclusive else "shared", reservation.reason
    return f"{reservation.owner}, until {moment(reservation.until, now)}, {kind}" + (f": {reason}" if reason else "")


def arrival(machine: SeenNode, fleet: Snapshot) -> tuple[float | None, str]:
    """The seconds until a waking machine is ready, if earlier boots tell, and the same in words."""
    usual, spent = fleet.boot_seconds(machine), fleet.now - machine.record.since
    if machine.view.has_booted_since(machine.record):
        return 0, "it has booted, and takes pods as soon as its devices are there"
    if not usual:
        return None, "no boot of it has been timed yet"
    if spent > usual:
        return None, f"its boot has taken {length(spent)} so far, and one like it took {length(usual)}"
    return usual - spent, f"it should be ready in about {length(usual - spent)}"


def _sentences(clauses: list[str]) -> str:
    return " ".join(sentence(clause) for clause in clauses if clause)


def _next_wake(machine: SeenNode, fleet: Snapshot, *, is_wanted: bool) -> str:
    group = machine.group
    if fleet.standstill:
        return f"It is not woken while {fleet.standstill}."
    if machine.is_left_alone:
        return sentence(machine.record.reason)
    if is_wanted:
        return "It is about to be woken."
    if machine.record.cordon is Cordon.ADMIN:
        return "It is cordoned, so no pod wakes it."
    if not machine.sleeps:
        return "Only the wake playbook wakes it."
    if fleet.is_full(group, fleet.group_sizes[group]):
        return f"No pod wakes it while {describe_maximum(group, fleet)}."
    now = fleet.periods[group][0].limits if group in fleet.periods else None
    grows_at = now and fleet.next_change(group, lambda then: then.min_size > now.min_size or then.spare > now.spare)
    scheduled = f" Its group's schedule keeps more machines on from {moment(grows_at, fleet.now)}." if grows_at else ""
    return f"It is woken when a pod needs it.{scheduled}"


def _why_on(machine: SeenNode, fleet: Snapshot) -> Explanation:
    if not machine.sleeps:
        claims = [describe_claim(claim, fleet.now) for claim in machine.claims(fleet.now)]
        enrolled = MAY_SLEEP_LABEL in machine.view.labels
        never = "no autoscaler of ours looks after it" if enrolled else "it is not enrolled to sleep"
        return Explanation(_sentences([never, *claims]))
    keepers = list(_keepers(machine, fleet))
    closed = ["it takes no new pods"] * (machine.record.phase is Phase.CLOSED)
    why = _sentences([*(keeper.reason for keeper in keepers), *closed])
    conditions = list(dict.fromkeys(keeper.condition for keeper in keepers if keeper.condition))
    until = max((keeper.until for keeper in keepers), default=0)
    if conditions:
        not_before = f", and not before {moment(until, fleet.now)}" if until else ""
        return Explanation(why, f"It may sleep once {some(conditions, len(conditions))}{not_before}.")
    if until:
        return Explanation(why, f"It may sleep after {moment(until, fleet.now)}.", until)
    return _idle(machine, fleet)


def _keepers(machine: SeenNode, fleet: Snapshot) -> Iterator[_Keeper]:
    record, now = machine.record, fleet.now
    pods = sorted(map(pod_name, fleet.pods_on[machine.name]))
    # Cluster Autoscaler marks a machine as unneeded when its pods fit elsewhere.
    if pods and not machine.view.marks.soft_taint:
        yield _Keeper(f"it runs {some(pods)}", condition="its pods have ended or can be moved")
    claims = machine.claims(now)
    for claim in claims:
        ends = "" if claim.until else _ENDS.get(claim.owner, f"the claim of {claim.owner} has ended")
        yield _Keeper(describe_claim(claim, now), claim.until, ends)
    if machine.unreadable_reservations:
        yield _Keeper("it has a reservation that cannot be read", condition="that is corrected")
    # The record repeats the reason of a claim, and of one that has ended while no service ran.
    said = tuple(claim.reason for claim in (*claims, *record.claims))
    by_node = machine.summary.stays_awake if machine.summary and not record.stays_awake else ""
    if (standing := record.standing_hold or by_node) and not standing.startswith(said):
        yield _Keeper(standing, condition="that no longer holds")
    if record.hold and record.hold != record.standing_hold:
        pause = record.no_sleep_before if record.no_sleep_before > now else 0
        yield _Keeper(f"the last check kept it on: {record.hold}", pause, "a check finds nothing in the way")
    if record.phase is Phase.ON and machine.group in fleet.periods and not record.claim_of(SCHEDULE):
        yield from _minimum(machine.group, fleet)
    if fleet.standstill:
        yield _Keeper(fleet.standstill, condition="the autoscaler is at work")


def _minimum(group: str, fleet: Snapshot) -> Iterator[_Keeper]:
    least, size = fleet.periods[group][0].limits.min_size, fleet.group_sizes[group]
    if size <= least:
        drops_at = fleet.next_change(group, lambda limits: limits.min_size < size)
        condition = "" if drops_at else "its group is above that minimum"
        yield _Keeper(f"its group {group} keeps at least {counted(least, 'machine')} on", drops_at, condition)


def _idle(machine: SeenNode, fleet: Snapshot) -> Explanation:
    why = "Its pods fit on other machines." if fleet.pods_on[machine.name] else "It is idle."
    wait = fleet.unneeded_seconds(machine.group)
    # The taint's value is the time at which Cluster Autoscaler found the machine unneeded.
    marked = next((one.get("value", "") for one in machine.view.taints if one["key"] == AUTOSCALER_SOFT_TAINT), "")
    if wait is None:
        return Explanation(why, "It may sleep once Cluster Autoscaler has found it unneeded for long enough.")
    if not (marked.isdecimal() and len(marked) <= 10):
        return Explanation(why, f"It may sleep once Cluster Autoscaler has found it unneeded for {length(wait)}.")
    due = int(marked) + wait
    if due <= fleet.now:
        return Explanation(why, "It may sleep now, unless Cluster Autoscaler pauses after a recent wake.", due)
    return Explanation(why, f"It may sleep at {moment(due, fleet.now)}, in {length(due - fleet.now)}.", due)
