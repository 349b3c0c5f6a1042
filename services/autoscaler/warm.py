"""Keeps idle machines on, for a schedule's minimum and as spares. No I/O and no clock; not thread-safe.

Both come down to a number of idle machines, so one machine can serve both. Machines in use get no claim: their work
keeps them on, and when it ends, Cluster Autoscaler powers off those that nobody claims.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ...plugins.module_utils.cluster.run_lease import RUN_HOLD
from ...plugins.module_utils.engine.certificate import OWNER as CERTIFICATE
from ...plugins.module_utils.engine.claims import ROLLOUT, Claim, Want, Withdrawal
from ...plugins.module_utils.engine.marks import taint_removal_pending
from ...plugins.module_utils.engine.record import Cordon
from ...plugins.module_utils.engine.state import Edit, State
from ...plugins.module_utils.schedule import SCHEDULE, SPARE, Limits
from .fleet import Member
from .groups import NodeGroups, Pool, is_counted, is_serving, is_upcoming, wake_order
from .usage import Usage

_LEAVE_IT_IDLE = (SCHEDULE, SPARE, ROLLOUT, CERTIFICATE)


class _Wish(NamedTuple):
    claim: Claim
    idle_machines: int


class WarmMachines:
    def __init__(self, groups: NodeGroups) -> None:
        self._groups, self._fleet = groups, groups.fleet
        self.pools = [pool for pool in groups.pools.values() if pool.config.keeps_machines_warm]
        self._fleet.listeners.append(self._follow)

    def review(self, usage: Usage | None, now: float) -> None:
        """Call it often. `usage` is None while pods cannot be watched, and then nothing is changed."""
        for pool in self.pools:
            pool.follow_schedule(now)
            if usage and self._fleet.connected:
                self._review(pool, usage, now)
            else:
                pool.warm_size = len(pool.counted) if pool.limits.spare else _scheduled_minimum(pool)

    def _review(self, pool: Pool, usage: Usage, now: float) -> None:
        working = pool.counted - pool.lost
        in_use = {one for one in working if _is_in_use(one, usage)}
        wishes = _wishes(pool, len(in_use))
        wanted = max((wish.idle_machines for wish in wishes), default=0)
        free = (one for one in working - in_use if _can_stay_warm(one) and (_claims(one) or not _is_leaving(one)))
        idle = sorted(free, key=_keep_order)[:wanted]
        if (missing := min(wanted - len(idle), pool.room)) > 0:
            asleep = (one for one in pool.wakeable if _can_stay_warm(one) and not _is_in_use(one, usage))
            idle += sorted(asleep, key=wake_order)[:missing]
        for member in pool.counted.difference(idle):
            self._set_claims(member, [], now)
        for place, member in enumerate(idle):
            # A machine that is waking for a pod is left to that pod. If no pod takes it, it is claimed when it has
            # arrived.
            if _claims(member) or not is_upcoming(member):
                self._set_claims(member, [wish.claim for wish in wishes if place < wish.idle_machines], now)
        # Cluster Autoscaler would move the pods of a half-empty machine to the spare, and we would wake the next
        # spare, for ever. So it may take away only as many machines as are idle and unclaimed.
        unclaimed = (one for one in working - in_use - {*idle} if not one.record.lasting_claims)
        surplus = sum(is_serving(one) and not one.node.admin_disabled_scale_down for one in unclaimed)
        pool.warm_size = max(_scheduled_minimum(pool), len(pool.counted) - surplus if pool.limits.spare else 0)

    def _set_claims(self, member: Member, claims: list[Claim], now: float) -> None:
        if self._fleet.config.dry_run and claims:
            self._groups.would(member, f"{'keep it on' if is_counted(member) else 'wake it'}: {claims[0].reason}")
        elif (present := _claims(member)) != set(claims) and not (member.record.runner or member.unreadable):
            ended = {claim.owner for claim in present} - {claim.owner for claim in claims}
            edits: list[Edit] = [*map(Withdrawal, sorted(ended)), *claims]
            self._fleet.advance(member, edits, now)

    def _follow(self, member: Member, before: State, now: float) -> None:
        """Ends at once a claim that would wake a machine against the config, such as one from before a restart."""
        if member.record.claims and (claims := _claims(member)):
            pool = self._groups.pool_of(member) if member.config.sleeps and not self._fleet.config.dry_run else None
            # The engine would wake a lost machine once it is seen to be off, and another may have its place by then.
            if pool and member in pool.counted and member not in pool.lost and _can_stay_warm(member):
                sizes = {SCHEDULE: _scheduled_minimum(pool), SPARE: pool.limits.spare}
                self._set_claims(member, [claim for claim in claims if sizes[claim.owner]], now)
            else:
                self._set_claims(member, [], now)


def _scheduled_minimum(pool: Pool) -> int:
    """The schedule's minimum, if it is above the group's own. Cluster Autoscaler keeps up the group's own minimum."""
    return pool.limits.min_size if pool.limits.min_size > pool.config.min_size else 0


def _wishes(pool: Pool, in_use: int) -> list[_Wish]:
    def wish(owner: str, reason: str, size_in: Callable[[Limits], int], idle_machines: int) -> _Wish:
        return _Wish(Claim(owner, Want.ON, reason, lasting=True, until=pool.next_drop(size_in)), idle_machines)

    name, least, spares = pool.config.id, _scheduled_minimum(pool), pool.limits.spare
    wishes = [
        wish(SCHEDULE, f"the schedule of {name} has a minimum of {least}", lambda its: its.min_size, least - in_use),
        wish(SPARE, f"it is a spare of {name}", lambda its: its.spare, min(spares, pool.limits.max_size - in_use)),
    ]
    return [one for one in wishes if one.idle_machines > 0]


def _claims(member: Member) -> set[Claim]:
    return {claim for claim in member.record.lasting_claims if claim.owner in (SCHEDULE, SPARE)}


def _is_in_use(member: Member, usage: Usage) -> bool:
    """Whether pods or a person use the machine."""
    record = member.record
    claimed_by_others = any(claim.owner not in _LEAVE_IT_IDLE for claim in record.lasting_claims)
    held = bool(member.node.standing_hold or (record.in_service and record.hold not in ("", RUN_HOLD)))
    return claimed_by_others or held or usage.is_busy(member) or (usage.has_pods(member) and not _can_stay_warm(member))


def _can_stay_warm(member: Member) -> bool:
    record = member.record
    is_broken = member.node.gpu_fault or member.conflict or (record.no_wake_before and not record.in_service)
    return not (is_broken or record.cordon is Cordon.ADMIN) and record.want in (None, Want.ON, Want.IDLE)


def _is_leaving(member: Member) -> bool:
    """Whether Cluster Autoscaler is draining the machine.

    Refusing that power-off would make it pause all others for minutes.
    """
    return is_serving(member) and member.node.marks.hard_taint and not taint_removal_pending(member.record, member.node)


def _keep_order(member: Member) -> tuple[object, ...]:
    """A machine keeps its claims for as long as it can, so that none is switched only to swap it for another."""
    return -len(_claims(member)), not is_serving(member), wake_order(member)
