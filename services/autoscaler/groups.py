"""Cluster Autoscaler's node groups. Its requests become claims, and all that it is told follows from the records."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from ...plugins.module_utils.autoscaler_config import Group
from ...plugins.module_utils.engine.claims import Claim, Want, Withdrawal
from ...plugins.module_utils.engine.marks import taint_removal_pending
from ...plugins.module_utils.engine.record import Cordon, Failure, PowerState, Step
from ...plugins.module_utils.engine.state import State
from ...plugins.module_utils.errors import MetalwakeError
from ...plugins.module_utils.schedule import Limits, Period
from .fleet import Fleet, Member

AUTOSCALER, STAND_IN = "autoscaler", "stand-in"
# An earlier version stored a stand-in's request under the owner "spare".
_STAND_IN_OWNERS = (STAND_IN, "spare")
# A failing write must not stop all wakes.
_WRITE_SECONDS = 10


class RequestDenied(MetalwakeError):
    """The request changed nothing."""


class NotDrained(RequestDenied):
    """The Node does not show that Cluster Autoscaler took it out of service."""


def has_booted(member: Member) -> bool:
    return member.node.has_booted_since(member.record)


def is_upcoming(member: Member) -> bool:
    """Whether the machine is on its way into service.

    One that did not boot still counts until Cluster Autoscaler has been told.
    """
    record = member.record
    if record.in_service or record.shut_down or member.unreadable:
        return False
    coming = record.want is Want.ON or (record.want is None and record.step is Step.VERIFY)
    return bool((coming and record.operation) or record.failed_wake)


def is_serving(member: Member) -> bool:
    return member.record.in_service and member.record.want is not Want.IDLE and not member.unreadable


def is_counted(member: Member) -> bool:
    """Whether the machine counts towards its group's target size."""
    return is_serving(member) or is_upcoming(member)


def is_in_group(member: Member) -> bool:
    """Whether Cluster Autoscaler is told that the Node is in our group.

    When it starts, it strips the taint from such Nodes. One that still says Ready from before its power-off would be
    given pods before we could put the taint back.
    """
    may_be_stale = member.node.ready and member.record.step is not Step.VERIFY
    return is_serving(member) or (is_upcoming(member) and not may_be_stale)


def can_wake(member: Member) -> bool:
    record = member.record
    # A machine that an admin cordoned would boot and take no pod.
    barred = member.unreadable or member.conflict or record.runner or record.cordon is Cordon.ADMIN
    if barred or record.no_wake_before or record.want not in (None, Want.IDLE) or is_counted(member):
        return False
    if record.operation:
        return record.step is not Step.DRAIN or member.node.ready
    return record.power.state is not PowerState.ON


def wake_order(member: Member) -> tuple[object, ...]:
    """Wake those that are healthy and open to all pods first, then those ready soonest, then the least worn."""
    record, node = member.record, member.node
    delays = {PowerState.ON: 0, PowerState.OFF: 1, PowerState.UNKNOWN: 2}
    delay = 3 if record.step is Step.POWER_OFF else delays[record.power.state]
    return node.gpu_fault, record.failures, not node.exists, len(node.lasting_taints), delay, record.wakes, member.name


@dataclass(eq=False)
class Pool:
    """One node group."""

    config: Group
    members: list[Member] = field(default_factory=list)
    counted: set[Member] = field(default_factory=set)
    wakeable: set[Member] = field(default_factory=set)
    lost: set[Member] = field(default_factory=set)
    """Counted, though not Ready. They serve no pod, so they use up none of the group's maximum."""
    unasked: set[Member] = field(default_factory=set)
    """Upcoming, with no request that Cluster Autoscaler knows of. From 1.36 it expects no pod to run on those."""
    warm_size: int = 0
    """The size below which Cluster Autoscaler must not take it, for its schedule's minimum and its spares."""
    limits: Limits = field(init=False)
    """As of the last `follow_schedule`."""
    _periods: list[Period] = field(init=False, default_factory=list)
    _periods_from: float = field(init=False, default=math.inf)

    def __post_init__(self) -> None:
        self.limits = self.config.usual_limits

    def follow_schedule(self, now: float) -> None:
        # The first comparison fails at the start, and when the system's clock is set back.
        if not self._periods_from <= now < (self._periods[0].until or math.inf):
            self._periods, self._periods_from = list(self.config.periods(now)), now
            self.limits = self._periods[0].limits

    def next_drop(self, size_in: Callable[[Limits], int]) -> float:
        """When one of its limits next falls below what it is now. 0 if it never does."""
        changes = pairwise(self._periods)
        return next((old.until for old, new in changes if size_in(new.limits) < size_in(self.limits)), 0)

    @property
    def max_size(self) -> int:
        """The size that the group can really reach.

        A request that we refuse makes Cluster Autoscaler avoid the group for minutes.
        """
        return min(self.limits.max_size + len(self.lost), len(self.counted) + len(self.wakeable))

    @property
    def room(self) -> int:
        """How many more machines may be woken. People's own wakes are not bound by it."""
        return max(0, self.max_size - len(self.counted))

    @property
    def offered_size(self) -> int:
        """The maximum that Cluster Autoscaler is told. It leaves room to ask for machines that are coming anyway."""
        return self.max_size + len(self.unasked)

    @property
    def min_size(self) -> int:
        """`warm_size` is capped, or Cluster Autoscaler would wake machines for it too."""
        return min(max(self.usual_minimum, min(self.warm_size, len(self.counted))), self.max_size)

    @property
    def usual_minimum(self) -> int:
        """The group's own minimum, unless its schedule has lowered it."""
        return min(self.config.min_size, self.limits.min_size)

    def next_to_wake(self, count: int) -> list[Member]:
        return heapq.nsmallest(count, self.wakeable, key=wake_order)

    def next_to_arrive(self) -> Member:
        """The machine that a request for one more would get."""
        return min(self.unasked or self.wakeable or self.members, key=wake_order)


class NodeGroups:
    def __init__(self, fleet: Fleet, would: Callable[[Member, str], None]) -> None:
        """`would` is called with each action that a dry run skips."""
        self.fleet, self.would = fleet, would
        self.pools = {group.id: Pool(group) for group in fleet.config.groups}
        self._by_instance: dict[str, Member] = {}
        self._forgotten: set[Member] = set()
        """Wakes that a restarted Cluster Autoscaler has lost track of."""
        self.members = {name: member for name, member in fleet.members.items() if member.config.sleeps}
        for member in self.members.values():
            self.pool_of(member).members.append(member)
        fleet.listeners.append(self._follow)

    def pool_of(self, member: Member) -> Pool:
        return self.pools[member.config.group]

    def find(self, provider_id: str, name: str) -> Member | None:
        """For a machine that has not arrived, Cluster Autoscaler sends the instance id as both provider ID and name."""
        return self._by_instance.get(provider_id) or self.members.get(name)

    def increase(self, pool: Pool, delta: int, now: float) -> list[Member]:
        pool.follow_schedule(now)
        # Machines that are coming anyway answer the request first. Cluster Autoscaler may ask another group for a
        # machine that it has forgotten. If it needs more, it asks again in its next loop.
        coming = sorted(pool.unasked | self._forgotten, key=lambda one: (self.pool_of(one) is not pool, one.name))
        coming = coming[:delta]
        needed = delta - len(coming)
        if pool.config.schedule or pool.config.spare:
            # A schedule window may have opened, or a spare may have taken the room, since Cluster Autoscaler read the
            # maximum. After a refusal it would avoid the group for minutes. If we grant fewer, its next loop just sees
            # the true size.
            needed = min(needed, pool.room)
        if needed > pool.room:
            raise RequestDenied(
                f"{pool.config.id} cannot grow by {delta}: it has {len(pool.counted)} of at most "
                f"{pool.limits.max_size} machines, and {len(pool.wakeable)} more can be woken."
            )
        chosen = pool.next_to_wake(needed)
        self._stop_if_dry_run(chosen, "wake it for Cluster Autoscaler")
        for member in coming:
            self._forgotten.discard(member)
            self.pool_of(member).unasked.discard(member)
        for member in chosen:
            self.fleet.advance(member, Claim(AUTOSCALER, Want.ON, "Cluster Autoscaler asked for a machine"), now)
        return chosen

    def has_room(self, pool: Pool, now: float) -> bool:
        """Whether it is below the maximum that holds now, even if none of its machines can be woken."""
        pool.follow_schedule(now)
        return len(pool.counted) < pool.limits.max_size + len(pool.lost)

    def may_wake(self, member: Member, now: float) -> bool:
        """Whether the service may wake it now on its own: it can be woken, and its group is below its maximum."""
        if not member.config.sleeps:
            return False
        pool = self.pool_of(member)
        return member in pool.wakeable and self.has_room(pool, now)

    def wake_one(self, candidates: Iterable[Member], claim: Claim, now: float) -> Member | None:
        """Make the claim on the best candidate whose group has room."""
        member = min((one for one in candidates if self.may_wake(one, now)), key=wake_order, default=None)
        if member and self.fleet.config.dry_run:
            self.would(member, f"wake it: {claim.reason}")
        elif member:
            self.fleet.advance(member, claim, now)
        return member

    def decrease(self, pool: Pool, count: int, now: float) -> list[Member]:
        """Cancel up to `count` wakes: those that failed first, then the newest."""
        pending = [one for one in pool.counted if is_upcoming(one) and _requests(one) and not has_booted(one)]
        pending.sort(key=lambda one: (not one.record.failed_wake, -one.record.since, one.name))
        for member in pending[:count]:
            self._cancel(member, now)
        return pending[:count]

    def release(self, pool: Pool, members: Sequence[Member], now: float) -> None:
        """Release all of `members` or none, because after an error Cluster Autoscaler takes all of them back."""
        leaving = set(filter(is_serving, members))
        for member in members:
            _check_release(member)
        if leaving and len(pool.counted) - len(leaving) < pool.usual_minimum:
            raise RequestDenied(f"{pool.config.id} would shrink below its minSize of {pool.usual_minimum}.")
        self._stop_if_dry_run(members, "power it off")
        for member in members:
            if member in leaving:
                self.fleet.advance(member, Claim(AUTOSCALER, Want.IDLE, "Cluster Autoscaler no longer needs it"), now)
            else:
                self._cancel(member, now)

    def _stop_if_dry_run(self, members: Sequence[Member], action: str) -> None:
        if self.fleet.config.dry_run:
            for member in members:
                self.would(member, action)
            raise RequestDenied(f"Dry run: {', '.join(member.name for member in members)} left as is.")

    def _cancel(self, member: Member, now: float) -> None:
        for claim in _requests(member):
            self.fleet.advance(member, Withdrawal(claim.owner), now)

    def _follow(self, member: Member, before: State, now: float) -> None:
        if not member.config.sleeps:
            return
        pool, record = self.pool_of(member), member.record
        pool.follow_schedule(now)
        self._by_instance[member.instance_id] = member
        _keep(self._forgotten, member, self._is_forgotten(member, now))
        _keep(pool.unasked, member, self._is_unasked(member))
        _keep(pool.counted, member, is_counted(member))
        _keep(pool.wakeable, member, can_wake(member))
        _keep(pool.lost, member, is_serving(member) and not member.node.ready)
        if record.failed_wake and not record.runner:
            self._replace(member, record.failed_wake, now)
        was_given_up = before.record.failure is Failure.WAKE and not before.record.failed_wake
        if was_given_up and before.record.step is not Step.VERIFY and before.record.power != record.power:
            self._call_off_stand_in(member, now)

    def _is_forgotten(self, member: Member, now: float) -> bool:
        """A starting Cluster Autoscaler strips the taint from every machine that is counted."""
        stored, upcoming = member.stored, is_upcoming(member)
        stripped = member.node.exists and stored and not stored.in_service and not member.node.marks.hard_taint
        # It may also ask again for one that has arrived, until that is stored.
        arriving = upcoming or (is_serving(member) and now - member.record.handed_back_at < _WRITE_SECONDS)
        return bool((upcoming and member in self._forgotten) or (arriving and stripped))

    def _is_unasked(self, member: Member) -> bool:
        pool, record = self.pool_of(member), member.record
        if not is_upcoming(member) or record.failed_wake:
            return False
        asked = member in pool.counted or any(map(_is_for_autoscaler, record.claims))
        return not asked or member in pool.unasked or member in self._forgotten

    def _replace(self, member: Member, failed: Claim, now: float) -> None:
        """Swap a machine that did not boot for another, so that the group's size stays as it was asked."""
        pool = self.pool_of(member)
        stand_in = Claim(STAND_IN, Want.ON, f"it stands in for {member.name}, which did not boot")
        # A restart may have come between the writes of the two machines.
        is_replaced = any(claim.reason == stand_in.reason for one in pool.members for claim in one.record.claims)
        is_over_maximum = len(pool.counted) > pool.limits.max_size + len(pool.lost)
        if not _is_for_autoscaler(failed) or is_replaced or is_over_maximum:
            self._cancel(member, now)
        elif untried := [one for one in pool.wakeable if one.record.failure is not Failure.WAKE]:
            self._cancel(member, now)
            self.fleet.advance(min(untried, key=wake_order), stand_in, now)

    def _call_off_stand_in(self, late: Member, now: float) -> None:
        """Cancel the replacement for a machine that was merely late.

        Where all machines boot slowly, the replacement is late too, and the whole group would be woken in turn.
        """
        members = self.pool_of(late).members
        stand_ins = (one for one in members if any(claim.owner in _STAND_IN_OWNERS for claim in _requests(one)))
        if has_booted(late) and (stand_in := next((one for one in stand_ins if not has_booted(one)), None)):
            self._cancel(stand_in, now)


def _keep(members: set[Member], member: Member, belongs: bool) -> None:
    (members.add if belongs else members.discard)(member)


def _is_for_autoscaler(claim: Claim) -> bool:
    return not claim.lasting and claim.owner in (AUTOSCALER, *_STAND_IN_OWNERS)


def _requests(member: Member) -> list[Claim]:
    """The wakes that may be cancelled."""
    record = member.record
    return [claim for claim in record.claims if claim.want is Want.ON and not (claim.lasting or record.runner)]


def _check_release(member: Member) -> None:
    record, node = member.record, member.node
    if member.unreadable:
        raise RequestDenied(f"{member.name} is left alone. {member.unreadable}")
    if record.runner:
        raise RequestDenied(f"{member.name} is being woken or shut down by hand.")
    if record.stays_awake:
        raise RequestDenied(f"{member.name} stays on: {record.stays_awake}.")
    if record.step is Step.VERIFY:
        raise RequestDenied(f"{member.name} has just booted, and has not been drained.")
    if (is_serving(member) or node.ready) and (not node.marks.hard_taint or taint_removal_pending(record, node)):
        raise NotDrained(f"{member.name} lacks Cluster Autoscaler's deletion taint, so it has not been drained.")
