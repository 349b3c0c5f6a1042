"""The geometry of the report's charts. Each activity has a height or a pattern of its own, so colour is only an aid."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from ...module_utils.history.activity import Activity
from ...module_utils.history.timeline import History, Spell
from .figures import machines_over_time

WIDTH, HEIGHT = 2000, 20
# A wake of one minute must still show in a week.
_NARROWEST = 3
_BAR_HEIGHTS = {Activity.ON: 14, Activity.ASLEEP: 5, Activity.WAKING: HEIGHT}
_COLUMNS = 84
_MOST_TICKS = 7
_TICK_SECONDS = (10, 30, 60, 120, 300, 600, 1800, 3600, 2 * 3600, 3 * 3600, 6 * 3600, 12 * 3600, 86400)
_STACKED = (
    *(Activity.ON, Activity.WAKING, Activity.REPAIR, Activity.MAINTENANCE, Activity.FAILED),
    *(Activity.SHUT_DOWN, Activity.ASLEEP, Activity.UNKNOWN),
)


class Box(NamedTuple):
    """In percent of its chart, which may stretch without distorting a pattern."""

    activity: Activity
    x: float
    width: float
    y: float = 0
    height: float = 100


class Strip(NamedTuple):
    """One machine's timeline. The common activities are one path each, or a large fleet would slow the browser."""

    paths: dict[Activity, str]
    boxes: list[Box]


class Tick(NamedTuple):
    x: float
    label: str


def strip(timeline: Sequence[Spell], start: int, end: int) -> Strip:
    scale, bars, boxes = WIDTH / (end - start), defaultdict[Activity, list[str]](list), []
    for spell in timeline:
        left, right = round((spell.start - start) * scale), round((spell.end - start) * scale)
        width = max(right - left, 1 if spell.activity is Activity.UNKNOWN else _NARROWEST)
        left = min(left, WIDTH - width)
        if height := _BAR_HEIGHTS.get(spell.activity):
            bars[spell.activity].append(f"M{left} {HEIGHT}v-{height}h{width}v{height}")
        else:
            boxes.append(Box(spell.activity, 100 * left / WIDTH, 100 * width / WIDTH))
    return Strip({one: "".join(bars[one]) for one in reversed(_BAR_HEIGHTS) if one in bars}, boxes)


def sample(activity: Activity) -> Strip:
    """For the legend."""
    return strip([Spell(0, 1, activity, "")], 0, 1)


def stacked_columns(history: History) -> list[Box]:
    boxes, width = [], 100 / _COLUMNS
    for column, counts in enumerate(machines_over_time(history, _COLUMNS)):
        top = 100.0
        for activity in _STACKED:
            height = 100 * counts[activity] / len(history.timelines)
            top -= height
            if height >= 0.05:
                boxes.append(
                    Box(
                        activity,
                        round((column + 0.08) * width, 2),
                        round(0.84 * width, 2),
                        round(top, 2),
                        round(height, 2),
                    )
                )
    return boxes


def ticks(start: int, end: int) -> list[Tick]:
    step = next((one for one in _TICK_SECONDS if (end - start) / one <= _MOST_TICKS), _TICK_SECONDS[-1])
    found = []
    for time in range(start - start % step + step, end, step):
        then, x = datetime.fromtimestamp(time, UTC), 100 * (time - start) / (end - start)
        clock = f"{then:%H:%M:%S}" if step < 60 else f"{then:%H:%M}"
        # A label at the very edge would stick out of the chart.
        if 4 <= x <= 96:
            found.append(Tick(round(x, 2), clock if time % 86400 else f"{then:%a} {then.day}"))
    return found
