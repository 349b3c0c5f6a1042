"""A group's sizes by weekday and time of day.

A window opens when the local clock first reaches its start, and closes when it first reaches its end. So an hour that
the clock repeats opens no window twice, and a time that the clock skips is reached at the moment of the jump.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from typing import Annotated, Any, NamedTuple
from zoneinfo import ZoneInfo

import msgspec

from .week import DAY_MINUTES, check_window, minutes_in, weekdays_in, zone_named

# The owners of the claims that keep idle machines on.
SCHEDULE, SPARE = "schedule", "spare"

Size = Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)]
_MOST_WINDOWS = 100
# Two weeks, because a clock change can skip a weekly window once.
_DAYS_AHEAD = 15


class Limits(NamedTuple):
    min_size: int
    max_size: int
    spare: int


class Period(NamedTuple):
    limits: Limits
    until: float
    """When other limits take over, in Unix seconds. 0 if they never do."""


class Window(msgspec.Struct, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    """It opens on each of `days`. If `end` is not after `start`, it closes on the day after."""

    # Typed as Any, so that a single range needs no list around it.
    days: Any = "mon-sun"
    start: str = "00:00"
    end: str = "24:00"
    min_size: Size | None = None
    max_size: Size | None = None
    spare: Size | None = None

    def __post_init__(self) -> None:
        weekdays_in(self.days)
        minutes_in(self.end)
        check_window(self.start, self.sizes)

    @property
    def sizes(self) -> dict[str, int]:
        return {name: size for name in Limits._fields if (size := getattr(self, name)) is not None}


class Schedule(msgspec.Struct, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    time_zone: str
    windows: Annotated[list[Window], msgspec.Meta(max_length=_MOST_WINDOWS)]

    def __post_init__(self) -> None:
        zone_named(self.time_zone)


def periods(usual: Limits, schedule: Schedule | None, now: float) -> Iterator[Period]:
    """The limits that hold now, and then those that follow for at least a week. `usual` holds outside the windows."""
    spans = list(_spans(schedule, now)) if schedule else []
    limits = _limits_at(usual, spans, now)
    for moment in sorted({moment for span in spans for moment in (span.opens, span.closes) if moment > now}):
        if moment > now + (_DAYS_AHEAD - 1) * 86400:
            break
        if (following := _limits_at(usual, spans, moment)) != limits:
            yield Period(limits, moment)
            limits = following
    yield Period(limits, 0)


class _Span(NamedTuple):
    opens: float
    closes: float
    sizes: dict[str, int]


def _limits_at(usual: Limits, spans: list[_Span], moment: float) -> Limits:
    """Each size comes from the last open window in the list that sets it. The maximum then caps the other two."""
    sizes = {name: size for span in spans if span.opens <= moment < span.closes for name, size in span.sizes.items()}
    least, most, spare = usual._replace(**sizes)
    return Limits(min(least, most), most, min(spare, most))


def _spans(schedule: Schedule, now: float) -> Iterator[_Span]:
    zone = zone_named(schedule.time_zone)
    today = datetime.fromtimestamp(now, zone).date()
    for window in schedule.windows:
        days, start, end = weekdays_in(window.days), minutes_in(window.start), minutes_in(window.end)
        end += DAY_MINUTES if end <= start else 0
        for day in (today + timedelta(days=number) for number in range(-1, _DAYS_AHEAD + 1)):
            if day.weekday() in days:
                yield _Span(_first_reached(zone, day, start), _first_reached(zone, day, end), window.sizes)


def _first_reached(zone: ZoneInfo, day: date, minutes: int) -> float:
    shown = datetime.combine(day, time(), zone) + timedelta(minutes=minutes)
    by_old_offset, by_new_offset = int(shown.timestamp()), int(shown.replace(fold=1).timestamp())
    if by_old_offset <= by_new_offset:
        return by_old_offset
    # The clock skips this time, and jumps between the two.
    seconds = range(by_new_offset, by_old_offset + 1)
    return seconds[bisect_left(seconds, shown, key=lambda second: datetime.fromtimestamp(second, zone))]
