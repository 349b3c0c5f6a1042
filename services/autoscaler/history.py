"""Keeps each machine's last seven days in the cluster, for the report. No decision depends on it."""

from __future__ import annotations

import logging
import time
from collections import deque

from ...plugins.module_utils.cluster.client import CONFIG_MAP, Cluster
from ...plugins.module_utils.engine.record import Record
from ...plugins.module_utils.engine.state import State
from ...plugins.module_utils.errors import MetalwakeError
from ...plugins.module_utils.history.activity import Activity, activity_of, kept_on_by, reason_of
from ...plugins.module_utils.history.config_maps import PERIOD_SECONDS, name_at, period_start
from ...plugins.module_utils.history.period import (
    LEFT,
    MOST_BYTES,
    MOST_CHANGES,
    Change,
    Log,
    NewerPeriod,
    Period,
    UnreadablePeriod,
    config_map_of,
    holds_period,
    pack,
    period_in,
)
from ...plugins.module_utils.names import AUTOSCALER_APP, DEFAULT_NAMESPACE
from .fleet import Fleet, Member

_log = logging.getLogger(__name__)
_TURN_SECONDS = 1
# Longer than a request may take. After a longer silence the process was stopped, or the clock has jumped.
_LONGEST_TURN_SECONDS = 90
_WRITE_SECONDS_AFTER_CHANGE = 5
_WRITE_SECONDS_AT_REST = 60
# A large fleet's history is written less often, to spare etcd.
_BYTES_A_SECOND = 4096
_MOST_SPANS = 1000
_MOST_UNSTORED_PERIODS = 2
_MOST_CHANGES_OF_FLEET = 100_000


class HistoryKeeper:
    """The listener only queues what has changed. All else happens on the thread that runs `keep`."""

    def __init__(self, fleet: Fleet, cluster: Cluster) -> None:
        self._fleet, self._cluster = fleet, cluster
        self._namespace = fleet.config.namespace or DEFAULT_NAMESPACE
        self._seen: dict[Member, tuple[object, ...]] = {}
        self._news: deque[tuple[Member, Record | None, float]] = deque()
        self._records: dict[Member, Record] = {}
        self._present: dict[Member, tuple[Activity, str]] = {}
        self._period, self._limit = Period(0), MOST_CHANGES
        self._finished: deque[Period] = deque(maxlen=_MOST_UNSTORED_PERIODS)
        self._continued_start: int | None = None
        self._watched_at: float | None = None
        self._early_writes = 0
        self._wrote_at = self._pause = 0.0
        self._complaint = ""
        # A dry run may run beside the real service, whose history it would replace.
        if not fleet.config.dry_run:
            fleet.listeners.append(self._changed)

    def keep(self) -> None:
        while not self._fleet.config.dry_run:
            time.sleep(_TURN_SECONDS)
            self.turn(time.time())

    def turn(self, now: float) -> None:
        while self._news:
            self._note(*self._news.popleft())
        if not self._present:
            return
        self._note_watch(now)
        wait = _WRITE_SECONDS_AFTER_CHANGE if self._early_writes or self._finished else _WRITE_SECONDS_AT_REST
        if self._fleet.connected and abs(now - self._wrote_at) >= max(wait, self._pause):
            self._wrote_at = now
            self._write_all()

    def _changed(self, member: Member, _before: State, now: float) -> None:
        record, unreadable = member.record, member.unreadable
        seen = record.phase, record.claims, record.notes, record.hold, record.standing_hold, record.failure, unreadable
        if self._seen.get(member) != seen:
            self._seen[member] = seen
            self._news.append((member, None if unreadable else record, now))

    def _note(self, member: Member, record: Record | None, now: float) -> None:
        activity, reason = Activity.UNKNOWN, "Its record cannot be read"
        if record:
            before, self._records[member] = self._records.get(member), record
            activity, reason = activity_of(record), reason_of(record, before)
            is_same = member in self._present and self._present[member][0] is activity
            if is_same and before and not _has_new_reason(activity, record, before):
                return
        self._move_to(now)
        # A change shows only once a write says that it has lasted for some time, and the first may come at once.
        self._present[member], self._early_writes = (activity, reason), 2
        self._add(member, int(now) - self._period.start)

    def _add(self, member: Member, second: int) -> None:
        log = self._period.machines.setdefault(member.name, Log([], member.config.watts))
        log.add(second, *self._present[member], self._limit)

    def _move_to(self, now: float) -> None:
        """Begin the next period when it is due."""
        old, start = self._period, period_start(now)
        if start <= old.start:
            return
        goes_on = self._has_kept_watch(now) and start == old.start + PERIOD_SECONDS
        if goes_on:
            old.watched[-1] = old.watched[-1][0], PERIOD_SECONDS
        if old.watched:
            self._finished.append(old)
        self._period, self._watched_at = Period(start, [(0, 0)] if goes_on else []), now if goes_on else None
        self._limit = min(MOST_CHANGES, _MOST_CHANGES_OF_FLEET // len(self._fleet.members))
        for member in self._present:
            self._add(member, 0)

    def _has_kept_watch(self, now: float) -> bool:
        is_recent = self._watched_at is not None and now - self._watched_at < _LONGEST_TURN_SECONDS
        return is_recent and self._fleet.connected

    def _note_watch(self, now: float) -> None:
        self._move_to(now)
        watched = self._period.watched
        second = max(int(now) - self._period.start, watched[-1][1] if watched else 0)
        if self._has_kept_watch(now):
            watched[-1] = watched[-1][0], second
        elif self._fleet.connected and len(watched) < _MOST_SPANS:
            watched.append((second, second))
        else:
            self._watched_at = None
            return
        self._watched_at = now

    def _write_all(self) -> None:
        try:
            while self._finished:
                self._write(self._finished[0])
                self._finished.popleft()
            self._write(self._period)
            self._early_writes, self._complaint = max(0, self._early_writes - 1), ""
        except MetalwakeError as error:
            self._pause = _WRITE_SECONDS_AT_REST
            if self._complaint != str(error):
                self._complaint = str(error)
                _log.warning("The history for the report cannot be stored in %s. %s", self._namespace, error)

    def _write(self, period: Period) -> None:
        if self._continued_start != period.start:
            self._continue_stored(period)
            self._continued_start = period.start
        while len(packed := pack(period)) > MOST_BYTES and self._limit > 1:
            self._limit = max(1, min(self._limit, max(len(log.changes) for log in period.machines.values())) * 2 // 3)
            for log in period.machines.values():
                log.cut(self._limit)
        self._cluster.apply(CONFIG_MAP, config_map_of(period.start, packed, self._namespace), AUTOSCALER_APP)
        self._pause = len(packed) / _BYTES_A_SECOND

    def _continue_stored(self, period: Period) -> None:
        """Put what was stored before a restart in front of what we have seen since."""
        config_map = self._cluster.get(CONFIG_MAP, name_at(period.start), self._namespace)
        if not (config_map and holds_period(config_map, period.start) and period.watched):
            return
        try:
            stored = period_in(config_map)
        except NewerPeriod:
            raise
        except UnreadablePeriod:
            return
        restart = period.watched[0][0]
        earlier = [(first, min(last, restart)) for first, last in stored.watched if first < restart]
        period.watched[:0] = earlier[: _MOST_SPANS - 1]
        for name, log in stored.machines.items():
            ours = period.machines.get(name) or Log([Change(restart, Activity.UNKNOWN, LEFT)], log.watts)
            first, *later = ours.changes
            # A machine whose activity has not changed keeps its stored reason, which its record no longer has.
            if log.changes and log.changes[-1].activity is first.activity:
                first = log.changes[-1]
                if (member := self._fleet.members.get(name)) and not later:
                    self._present[member] = first.activity, first.reason
            for change in (first, *later):
                log.add(change.second, change.activity, change.reason, self._limit)
            period.machines[name] = Log(log.changes, ours.watts)


def _has_new_reason(activity: Activity, record: Record, before: Record) -> bool:
    """The steps of one wake or one power-off are not worth keeping."""
    if activity is Activity.ON:
        return not record.operation and kept_on_by(record) != kept_on_by(before)
    return activity is Activity.REPAIR or record.failure is not before.failure
