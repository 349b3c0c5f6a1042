"""The groups of machines: which to wake, and which requests to refuse. No I/O and no clock; not thread-safe."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from msgspec.structs import replace

from ...plugins.module_utils.errors import MetalwakeError
from .config import Config, Group, MachineConfig
from .machine import Facts, can_wake, has_booted, step
from .record import Demand, Failure, Phase
from .state import Cancel, Event, Job, Release, State, Wake, awaits_lift, default_provider_id
from .view import NO_NODE, View


class Refusal(MetalwakeError):
    """The request changed nothing."""


class NotDrained(Refusal):
    """The Node does not show that Cluster Autoscaler took it out of service."""


@dataclass(eq=False, slots=True)
class Member:
    config: MachineConfig
    pool: Pool
    promised_devices: frozenset[str]
    state: State = field(default_factory=State)
    node: View = NO_NODE

    @property
    def name(self) -> str:
        return self.config.hostname

    @property
    def instance_id(self) -> str:
        return self.node.marks.provider_id or default_provider_id(self.name)

    @property
    def has_arrived(self) -> bool:
        return self.state.phase is Phase.WAKING and has_booted(self.state, self.node)

    @property
    def claimed(self) -> bool:
        """Whether Cluster Autoscaler is told that the Node is in our group.

        When it starts, it strips the taint from such Nodes. One that still says Ready from before its power-off would
        be given pods before we could put the taint back.
        """
        return self.state.counted and not (self.state.upcoming and self.node.ready and not self.has_arrived)


@dataclass(eq=False)
class Pool:
    """One node group."""

    config: Group
    members: list[Member] = field(default_factory=list)
    counted: set[Member] = field(default_factory=set)
    wakeable: set[Member] = field(default_factory=set)

    @property
    def max_size(self) -> int:
        """What can really be had: a request that we refuse makes Cluster Autoscaler shun the group for minutes."""
        return min(self.config.max_size, len(self.counted) + len(self.wakeable))

    @property
    def min_size(self) -> int:
        return min(self.config.min_size, self.max_size)

    def next_to_wake(self, count: int) -> list[Member]:
        return heapq.nsmallest(count, self.wakeable, key=_wake_order)


def _wake_order(member: Member) -> tuple[object, ...]:
    """Healthy and open to all pods first, then the soonest there, then the least worn."""
    state, node = member.state, member.node
    delay = (Phase.CHECKING, Phase.ASLEEP, Phase.STOPPING).index(state.phase)
    return node.gpu_fault, state.failures, not node.exists, len(node.taints), delay, state.wakes, member.name


class Effects(Protocol):
    """Called with the fleet's lock held, so none may block."""

    def start(self, member: Member, job: Job) -> None: ...
    def changed(self, member: Member, before: State) -> None: ...
    def would(self, member: Member, action: str) -> None: ...


class Fleet:
    def __init__(self, config: Config, effects: Effects) -> None:
        self.config = config
        self.pools = {group.id: Pool(group) for group in config.groups}
        self.members = {one.hostname: Member(one, self.pools[one.group], one.devices) for one in config.machines}
        self.watched_since: float | None = None
        self._effects = effects
        self._by_instance = {member.instance_id: member for member in self.members.values()}
        self._next_wake_at = 0.0
        for member in self.members.values():
            member.pool.members.append(member)

    def find(self, provider_id: str, name: str) -> Member | None:
        """For a machine that has not arrived, Cluster Autoscaler sends the instance id as both."""
        return self._by_instance.get(provider_id) or self.members.get(name)

    def sync(self, nodes: Mapping[str, View], now: float) -> None:
        """Take a full list of Nodes. Every machine is known before any decision is made for one."""
        self.watched_since = now
        for name, member in self.members.items():
            self._see(member, nodes.get(name, NO_NODE))
            self._step(member, None, now)
        for member in self.members.values():
            self._try_spare(member, now)

    def observe(self, name: str, node: View, now: float) -> None:
        self._see(self.members[name], node)
        self.advance(self.members[name], None, now)

    def advance(self, member: Member, event: Event, now: float) -> None:
        self._step(member, event, now)
        self._try_spare(member, now)

    def increase(self, pool: Pool, delta: int, now: float) -> None:
        # A restarted Cluster Autoscaler has lost track of the wakes under way, and asks for those machines again,
        # perhaps of another group. If it does need more, it says so in its next loop.
        forgotten = [member for member in self.members.values() if member.state.forgotten]
        asked_again = sorted(forgotten, key=lambda member: member.pool is not pool)[:delta]
        needed = delta - len(asked_again)
        if len(pool.counted) + needed > pool.max_size:
            raise Refusal(
                f"{pool.config.id} cannot grow by {delta}: it has {len(pool.counted)} of at most "
                f"{pool.config.max_size} machines, and {len(pool.wakeable)} more can be woken."
            )
        chosen = pool.next_to_wake(needed)
        self._stop_if_dry_run(chosen, "wake it for Cluster Autoscaler")
        for member in asked_again:
            member.state = replace(member.state, forgotten=False)
            self._step(member, None, now)
        for member in chosen:
            self._wake(member, Demand.AUTOSCALER, "Cluster Autoscaler asked for a machine", now)

    def wake_for_pod(self, candidates: Iterable[Member], pod: str, now: float) -> Member | None:
        free = [one for one in candidates if one in one.pool.wakeable and len(one.pool.counted) < one.pool.max_size]
        member = min(free, key=_wake_order, default=None)
        if member and self.config.dry_run:
            self._effects.would(member, f"wake it for the pod {pod}")
        elif member:
            self._wake(member, Demand.PINNED_POD, f"the pod {pod} is pinned to it", now)
        return member

    def decrease(self, pool: Pool, count: int, now: float) -> None:
        """Cancel up to `count` wakes: those that failed first, then the newest."""
        pending = [one for one in pool.members if one.state.upcoming and not one.has_arrived]
        pending.sort(key=lambda one: (one.state.phase is not Phase.FAILED, -one.state.since))
        for member in pending[:count]:
            self._step(member, Cancel(), now)

    def release(self, pool: Pool, members: Sequence[Member], now: float) -> None:
        """All of `members` or none, because after an error Cluster Autoscaler takes all of them back."""
        leaving = {member for member in members if member.state.phase in (Phase.ON, Phase.LOST)}
        for member in members:
            _check_release(member, running=member in leaving)
        if leaving and len(pool.counted) - len(leaving) < pool.config.min_size:
            raise Refusal(f"{pool.config.id} would shrink below its minSize of {pool.config.min_size}.")
        self._stop_if_dry_run(members, "power it off")
        for member in members:
            self._step(member, Release(), now)

    def _stop_if_dry_run(self, members: Sequence[Member], action: str) -> None:
        if self.config.dry_run:
            for member in members:
                self._effects.would(member, action)
            raise Refusal(f"Dry run: {', '.join(member.name for member in members)} left as is.")

    def _wake(self, member: Member, demand: Demand, reason: str, now: float) -> None:
        at = now
        if member.state.phase is Phase.ASLEEP:
            at = max(now, self._next_wake_at)
            self._next_wake_at = at + self.config.timing.stagger
        self._step(member, Wake(demand, reason, at), now)

    def _try_spare(self, member: Member, now: float) -> None:
        """Swap a machine that did not boot for another, so that the group's size stays as it was asked."""
        if member.state.phase is Phase.FAILED and self.watched_since is not None:
            untried = (one for one in member.pool.wakeable if one.state.failure is not Failure.WAKE)
            if spare := min(untried, key=_wake_order, default=None):
                self._step(member, Cancel(), now)
                self._wake(spare, Demand.SPARE, f"it stands in for {member.name}, which did not boot", now)

    def _call_off_spare(self, pool: Pool, now: float) -> None:
        """Where all machines boot slowly the spare is late too, and would go on to wake the whole group one by one."""
        spares = (one for one in pool.members if one.state.demand is Demand.SPARE and not one.has_arrived)
        if spare := next(spares, None):
            self._step(spare, Cancel(), now)

    def _see(self, member: Member, node: View) -> None:
        self._by_instance.pop(member.instance_id, None)
        member.node = node
        self._by_instance[member.instance_id] = member
        if member.state.phase is Phase.UNKNOWN and node.marks.record:
            member.state = replace(
                State.resume(node.marks.record), job=member.state.job, job_outdated=bool(member.state.job)
            )

    def _step(self, member: Member, event: Event, now: float) -> None:
        before = member.state
        facts = Facts(
            node=member.node,
            now=now,
            watched_since=self.watched_since,
            timing=self.config.timing,
            can_power_off=member.config.power.can_power_off,
            devices=member.promised_devices,
        )
        member.state, job = step(before, event, facts)
        pool = member.pool
        (pool.counted.add if member.state.counted else pool.counted.discard)(member)
        (pool.wakeable.add if can_wake(member.state, member.node) else pool.wakeable.discard)(member)
        if job:
            self._effects.start(member, job)
        if member.state != before:
            self._effects.changed(member, before)
        if before.failure is Failure.WAKE and not before.counted and member.state.counted and member.node.ready:
            self._call_off_spare(pool, now)


def _check_release(member: Member, *, running: bool) -> None:
    state, node = member.state, member.node
    if state.phase is Phase.UNKNOWN:
        raise Refusal(f"{member.name}: {state.reason}")
    if running and state.stays_awake:
        raise Refusal(f"{member.name} stays on: {state.stays_awake}.")
    if member.has_arrived:
        raise Refusal(f"{member.name} has just booted, and has not been drained.")
    if (running or node.ready) and (not node.marks.hard_taint or awaits_lift(state, node)):
        raise NotDrained(f"{member.name} lacks Cluster Autoscaler's deletion taint, so it has not been drained.")
