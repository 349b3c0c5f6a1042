"""The stored periods, joined into one timeline for each machine."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import msgspec

from ..cluster.client import CONFIG_MAP, Cluster
from .activity import Activity
from .config_maps import KEPT_SECONDS, LABEL, PERIOD_SECONDS, name_at
from .period import LEFT, Log, Period, UnreadablePeriod, period_in

NOT_WATCHED = "The service was not running, or could not see the cluster"
# A running service writes more often than this.
_FRESH_SECONDS = 300


class Spell(msgspec.Struct, gc=False):
    """A stretch of time with one activity and one reason."""

    start: int
    end: int
    activity: Activity
    reason: str
    watts: float = 0

    @property
    def seconds(self) -> int:
        return self.end - self.start


@dataclass
class History:
    start: int = 0
    end: int = 0
    timelines: dict[str, list[Spell]] = field(default_factory=dict)
    """Each runs without a hole from the machine's first spell to `end`."""
    watched_seconds: int = 0
    unreadable: list[str] = field(default_factory=list)


def read_history(cluster: Cluster, namespace: str, now: float) -> History:
    unreadable: list[str] = []

    def periods() -> Iterator[Period]:
        """Read one at a time, because a large fleet's periods take much memory."""
        stored = cluster.list(CONFIG_MAP, namespace, labels=LABEL)
        for config_map in sorted(stored, key=lambda one: (one.get("data") or {}).get("start", "").zfill(20)):
            try:
                yield period_in(config_map)
            except UnreadablePeriod as error:
                unreadable.append(str(error))

    history = join(periods(), now)
    history.unreadable = unreadable
    return history


def is_being_written(cluster: Cluster, namespace: str, now: float) -> bool:
    """Whether a service, wherever it runs, has written history lately."""
    for name in dict.fromkeys((name_at(now), name_at(now - _FRESH_SECONDS))):
        config_map = cluster.get(CONFIG_MAP, name, namespace)
        try:
            if config_map and now - period_in(config_map).watched_until < _FRESH_SECONDS:
                return True
        except UnreadablePeriod:
            continue
    return False


def join(periods: Iterable[Period], now: float) -> History:
    """`periods` come oldest first."""
    oldest, timelines = int(now) - KEPT_SECONDS, defaultdict[str, list[Spell]](list)
    watched: list[tuple[int, int]] = []
    has_older = False
    for period in periods:
        spans = [(period.start + first, period.start + last) for first, last in period.watched]
        has_older |= any(first < oldest for first, _last in spans)
        spans = [(max(first, oldest), last) for first, last in spans if last > max(first, oldest)]
        watched += spans
        for name, log in period.machines.items():
            for spell in _watched_spells(log, period.start, spans):
                _extend(timelines[name], spell)
    if not watched:
        return History()
    # The moments since the last write are no gap.
    end = watched[-1][1] if now - watched[-1][1] < _FRESH_SECONDS else int(now)
    for timeline in timelines.values():
        if timeline[-1].end < end:
            reason = LEFT if timeline[-1].end < watched[-1][1] else NOT_WATCHED
            _extend(timeline, Spell(timeline[-1].end, end, Activity.UNKNOWN, reason, timeline[-1].watts))
    seconds = sum(last - first for first, last in watched)
    return History(oldest if has_older else watched[0][0], end, dict(timelines), seconds)


def _watched_spells(log: Log, start: int, spans: list[tuple[int, int]]) -> Iterator[Spell]:
    ends = [*(change.second for change in log.changes[1:]), PERIOD_SECONDS]
    for change, end in zip(log.changes, ends, strict=False):
        for first, last in spans:
            if (since := max(first, start + change.second)) < (until := min(last, start + end)):
                yield Spell(since, until, change.activity, change.reason, log.watts)


def _extend(timeline: list[Spell], spell: Spell) -> None:
    last = timeline[-1] if timeline else None
    if last and last.end < spell.start:
        timeline.append(Spell(last.end, spell.start, Activity.UNKNOWN, NOT_WATCHED))
    elif last and (last.activity, last.reason, last.watts) == (spell.activity, spell.reason, spell.watts):
        last.end = spell.end
        return
    timeline.append(spell)
