"""Wakes the machines that hold up a DaemonSet's rollout. No I/O and no clock; not thread-safe.

A pod on a sleeping machine counts as unavailable, so the rollout ends only when all its machines are on together.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...plugins.module_utils.engine.claims import ROLLOUT as OWNER
from ...plugins.module_utils.engine.claims import Claim, Want, Withdrawal
from .fleet import Member
from .groups import NodeGroups, has_booted, is_counted, is_serving

_NAMES_SHOWN = 3
# A pod that is replaced is missing for less than this.
_POD_GAP_SECONDS = 30


class Rollout(NamedTuple):
    name: str
    until: float
    may_be_unavailable: int
    nodes: frozenset[str]
    """Those that have one of its pods."""
    ready_nodes: frozenset[str]
    has_pods_to_start: bool


class Rollouts:
    def __init__(self, groups: NodeGroups, tell: Callable[[Member, str], None]) -> None:
        self._groups, self._fleet, self._tell = groups, groups.fleet, tell
        self._unneeded_since: dict[Member, float] = {}

    def review(self, unfinished: Sequence[Rollout], now: float) -> None:
        members = self._groups.members
        claimed = {one for one in members.values() if one.record.claim_of(OWNER)}
        # With all its pods started, it still needs the machines until the last pod is ready.
        rollouts = [one for one in unfinished if now < one.until and (one.has_pods_to_start or claimed)]
        needed = {members[name] for one in rollouts for name in one.nodes if name in members}
        self._unneeded_since = {one: self._unneeded_since.get(one, now) for one in claimed - needed}
        for member, since in self._unneeded_since.items():
            if not rollouts or now - since > _POD_GAP_SECONDS:
                self._fleet.advance(member, Withdrawal(OWNER), now)
                claimed.remove(member)
        if not rollouts:
            return
        claim = _claim_for(rollouts)
        down = {one for one in needed if not (has_booted(one) or is_counted(one) or one in claimed)}
        may_wake = bool(down) and self._can_end(rollouts, down, now)
        if not (may_wake or claimed):
            return
        claimed.update(filter(is_serving, needed))
        for member in claimed:
            if claim not in member.record.claims and not (member.record.runner or self._fleet.config.dry_run):
                self._fleet.advance(member, claim, now)
        # A woken machine gets the new pod at once. Waiting until that is ready keeps a bad version from the others.
        starting = sum(not _is_done(one, rollouts) for one in claimed)
        for _turn in range(may_wake and self._fleet.config.repair.at_once - len(self._fleet.disrupted) - starting):
            self._groups.wake_one(down, claim, now)

    def _can_end(self, rollouts: Sequence[Rollout], down: set[Member], now: float) -> bool:
        """No machine is woken for a rollout that other machines would still hold up."""
        groups = self._groups
        stuck = {one for one in down if not groups.may_wake(one, now)}
        wanted = Counter(map(groups.pool_of, down - stuck))
        too_many = sum(max(0, count - pool.room) for pool, count in wanted.items())
        if len(stuck) + too_many < max(one.may_be_unavailable for one in rollouts):
            return True
        why = "this one cannot be woken" if stuck else "its group's maximum is too low"
        self._tell(min(stuck or down, key=lambda one: one.name), f"No machine is woken for {_names(rollouts)}: {why}")
        return False


def _is_done(member: Member, rollouts: Sequence[Rollout]) -> bool:
    # A pod that was replaced is missing for a moment.
    ready = [member.name in one.ready_nodes for one in rollouts if member.name in one.nodes]
    return has_booted(member) and bool(ready) and all(ready)


def _names(rollouts: Sequence[Rollout]) -> str:
    return "the rollout of the DaemonSet " + ", ".join(sorted(one.name for one in rollouts)[:_NAMES_SHOWN])


def _claim_for(rollouts: Sequence[Rollout]) -> Claim:
    return Claim(OWNER, Want.ON, f"{_names(rollouts)} needs it", lasting=True, until=max(one.until for one in rollouts))
