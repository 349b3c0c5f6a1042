"""The report as one HTML page that needs no other file."""

from __future__ import annotations

import base64
import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import jinja2

from ...module_utils.cluster.client import Object
from ...module_utils.history.activity import Activity
from ...module_utils.history.config_maps import KEPT_SECONDS
from ...module_utils.history.timeline import History, Spell
from ..fleet import words
from ..fleet.machines import describe_reservation
from ..fleet.problems import Problem
from ..fleet.view import FleetView, MachineView
from ..listing import counted, names_by
from . import drawings
from .figures import Figures, figures_of, total

_FOLDER = Path(__file__).parent
_NOT_IN_A_GROUP = "Not in a sleep group"
_NO_NODE = "Without a Node now"
LABELS = {
    Activity.ON: "On",
    Activity.ASLEEP: "Asleep",
    Activity.WAKING: "Waking",
    Activity.REPAIR: "In repair",
    Activity.MAINTENANCE: "In maintenance",
    Activity.SHUT_DOWN: "Shut down by hand",
    Activity.FAILED: "Not working",
    Activity.UNKNOWN: "Not observed",
}


class Tariff(NamedTuple):
    price: float | None = None
    """Of one kWh."""
    currency: str = ""

    @property
    def price_text(self) -> str:
        """With two decimals, or all that it has."""
        return max(f"{self.price:.2f}", f"{self.price:g}", key=len)

    def money(self, kwh: float) -> str:
        value = kwh * (self.price or 0)
        return "under 0.01" if 0 < value < 0.005 else f"{value:,.2f}"


class Row(NamedTuple):
    number: int
    name: str
    machine: MachineView | None
    timeline: list[Spell]
    figures: Figures
    has_problem: bool


class Section(NamedTuple):
    name: str
    rows: list[Row]
    figures: Figures


def render(fleet: FleetView, history: History, tariff: Tariff) -> str:
    rows = list(_rows(fleet, history))
    sections = _sections(rows)
    script = (_FOLDER / "page.js").read_text()
    # Everything is escaped unless the template says otherwise, which it does only for our own two files.
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {"length_of_time": words.length, "amount": words.amount, "counted": counted}
    environment.filters |= {"sentence": words.sentence, "date": _date, "percent": "{:.0%}".format}
    return environment.from_string((_FOLDER / "page.html").read_text()).render(
        fleet=fleet,
        history=history,
        tariff=tariff,
        span=_span(history),
        problems=_merged([*fleet.problems, *(Problem("History", one) for one in history.unreadable)]),
        pending=_merged([Problem(pod.name, pod.why) for pod in fleet.pending if not pod.fix]),
        now_counts=sorted(Counter(one.activity for one in fleet.machines).items(), key=lambda pair: -pair[1]),
        sections=sections,
        whole=total(section.figures for section in sections),
        faults=fleet.faults.entries(),
        changes=_changes(rows, history),
        labels=LABELS,
        drawings=drawings,
        describe_reservation=describe_reservation,
        style=(_FOLDER / "page.css").read_text(),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _rows(fleet: FleetView, history: History) -> Iterator[Row]:
    machines, troubled = {one.name: one for one in fleet.machines}, {one.subject for one in fleet.problems}
    for number, name in enumerate(sorted({*machines, *history.timelines})):
        machine, timeline = machines.get(name), history.timelines.get(name, [])
        figures = figures_of(timeline, machine.watts if machine else 0)
        yield Row(number, name, machine, timeline, figures, name in troubled)


def _sections(rows: Sequence[Row]) -> list[Section]:
    groups = defaultdict(list)
    for row in sorted(rows, key=lambda row: not row.has_problem):
        groups[(row.machine.group or _NOT_IN_A_GROUP) if row.machine else _NO_NODE].append(row)
    names = sorted(groups, key=lambda name: (name == _NO_NODE, name == _NOT_IN_A_GROUP, name))
    return [Section(name, groups[name], total(row.figures for row in groups[name])) for name in names]


def _merged(problems: Sequence[Problem]) -> list[Problem]:
    """Merge identical problems of several subjects into one."""
    subjects = names_by(((one.what, one.fix), one.subject) for one in problems)
    return [Problem(words.some(names, 12), what, fix) for (what, fix), names in subjects.items()]


def _changes(rows: Sequence[Row], history: History) -> Object:
    """For the script, which lists a machine's changes when asked. As HTML, a large fleet's would take 20 MB.

    Each machine has a flat list: when its timeline begins, and then each spell's length and the number of its cause.
    """
    causes: dict[tuple[Activity, str], int] = {}
    machines = [
        [
            row.timeline[0].start if row.timeline else 0,
            *(
                number
                for spell in row.timeline
                for number in (spell.seconds, causes.setdefault((spell.activity, spell.reason), len(causes)))
            ),
        ]
        for row in rows
    ]
    return {
        "start": history.start,
        "end": history.end,
        "causes": [[LABELS[activity], words.sentence(reason)] for activity, reason in causes],
        "machines": machines,
    }


def _span(history: History) -> str:
    seconds = history.end - history.start
    if seconds >= 2 * 86400:
        return "7 days" if seconds > KEPT_SECONDS - 3600 else f"{seconds / 86400:.1f}".removesuffix(".0") + " days"
    return words.length(seconds)


def _date(time: float | str) -> str:
    then = datetime.fromisoformat(time) if isinstance(time, str) else datetime.fromtimestamp(time, UTC)
    return f"{then.day} {then:%b %Y, %H:%M}"
