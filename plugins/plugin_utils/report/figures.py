"""What the timelines add up to. Time that nobody observed counts for nothing."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ...module_utils.history.activity import Activity
from ...module_utils.history.timeline import History, Spell
from ..fleet.words import kilowatt_hours


@dataclass
class Figures:
    seconds: Counter[Activity] = field(default_factory=Counter)
    kwh: float = 0
    wakes: int = 0
    boots: list[int] = field(default_factory=list)
    """Seconds from the start of a wake until the machine took pods, where all of that was observed."""
    without_watts: int = 0
    """Machines that slept, and whose idle watts are not known."""

    @property
    def asleep(self) -> int:
        return self.seconds[Activity.ASLEEP]

    @property
    def observed(self) -> int:
        return self.seconds.total() - self.seconds[Activity.UNKNOWN]

    @property
    def share_asleep(self) -> float:
        return self.asleep / self.observed if self.observed else 0

    @property
    def usual_boot(self) -> float:
        return statistics.median(self.boots) if self.boots else 0


def figures_of(timeline: Sequence[Spell], present_watts: float) -> Figures:
    """`present_watts` serves for the time before the machine's idle watts were set."""
    figures = Figures()
    for index, spell in enumerate(timeline):
        figures.seconds[spell.activity] += spell.seconds
        if spell.activity is Activity.ASLEEP:
            figures.kwh += kilowatt_hours(spell.seconds, spell.watts or present_watts)
        was_off = index and timeline[index - 1].activity in (Activity.ASLEEP, Activity.SHUT_DOWN)
        if spell.activity is Activity.WAKING and was_off:
            figures.wakes += 1
            if index + 1 < len(timeline) and timeline[index + 1].activity is Activity.ON:
                figures.boots.append(spell.seconds)
    figures.without_watts = int(bool(figures.asleep) and not figures.kwh)
    return figures


def total(parts: Iterable[Figures]) -> Figures:
    whole = Figures()
    for part in parts:
        whole.seconds.update(part.seconds)
        whole.kwh += part.kwh
        whole.wakes += part.wakes
        whole.boots += part.boots
        whole.without_watts += part.without_watts
    return whole


def machines_over_time(history: History, columns: int) -> list[dict[Activity, float]]:
    """For each of so many equal stretches of time, how many machines did what, on average."""
    width = (history.end - history.start) / columns
    counts = [dict.fromkeys(Activity, 0.0) for _column in range(columns)]
    for spell in (spell for timeline in history.timelines.values() for spell in timeline):
        left, right = (spell.start - history.start) / width, (spell.end - history.start) / width
        for column in range(int(left), min(int(right) + 1, columns)):
            counts[column][spell.activity] += min(right, column + 1) - max(left, column)
    return counts
