"""How many machines each group has on, and what its sizes, spares and schedule allow."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from ...module_utils.schedule import Limits, Period
from ..listing import counted
from .snapshot import Snapshot
from .words import moment, some

# Enough for a day, an evening and a night.
_PERIODS_SHOWN = 3


class GroupView(NamedTuple):
    name: str
    machines: int
    on: int
    """Those that take pods, or are waking to."""
    limits: Limits
    until: float
    """When its schedule brings other limits. 0 if it never does."""
    says: str
    """Empty if nothing limits it."""


def view_groups(fleet: Snapshot) -> list[GroupView]:
    sizes = Counter(one.group for one in (fleet.config.machines if fleet.config else ()) if one.sleeps)
    return [_view_group(name, sizes[name], fleet) for name in sorted(fleet.periods)]


def describe_maximum(group: str, fleet: Snapshot) -> str:
    most = fleet.periods[group][0].limits.max_size
    rises_at = fleet.next_change(group, lambda limits: limits.max_size > most)
    allowed = f"at most {counted(most, 'machine')}" if most else "no machine"
    return f"the group {group} may have {allowed} on" + (f" until {moment(rises_at, fleet.now)}" if rises_at else "")


def _view_group(name: str, machines: int, fleet: Snapshot) -> GroupView:
    def describe(period: Period) -> str:
        end = f" until {moment(period.until, fleet.now)}" if period.until else ""
        return (_describe_limits(period.limits, machines) or "no minimum, maximum or spare") + end

    periods, on = fleet.periods[name], fleet.group_sizes[name]
    limits, until = periods[0]
    if until:
        rules = f"By its schedule it has {', then '.join(map(describe, periods[:_PERIODS_SHOWN]))}."
    else:
        rules = f"It has {describe(periods[0])}." if _describe_limits(limits, machines) else ""
    return GroupView(name, machines, on, limits, until, rules and f"{on:,} of {machines:,} on for pods. {rules}")


def _describe_limits(limits: Limits, machines: int) -> str:
    parts = [f"a minimum of {limits.min_size}"] * bool(limits.min_size)
    parts += [f"a maximum of {limits.max_size}"] * (limits.max_size < machines)
    parts += [counted(limits.spare, "spare")] * bool(limits.spare)
    return some(parts)
