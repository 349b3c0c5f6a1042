"""The report's view of the fleet as dashboard panels: problems first, then timelines and savings."""

from __future__ import annotations

from .panel import Panel

PRICE_VARIABLE = {"name": "price", "label": "Price of a kWh", "type": "textbox", "query": "0.30"}

_NODE = 'node=~"$machine"'
_JOULES_PER_KILOWATT_HOUR = "3.6e6"
# The report's words and colours. A timeline needs numbers, which are the places in this table.
ACTIVITIES = {
    "on": ("On", "#33558b"),
    "asleep": ("Asleep", "#3fae82"),
    "waking": ("Waking", "#e39a12"),
    "repair": ("In repair", "#c2570c"),
    "maintenance": ("In maintenance", "#7c4dbe"),
    "shut-down": ("Shut down by hand", "#77818d"),
    "failed": ("Not working", "#c4271d"),
    "unknown": ("Not observed", "#8d96a1"),
}


def _series(name: str, *more: str) -> str:
    return f"metalwake_machine_{name}{{{','.join((_NODE, *more))}}}"


def _doing(activity: str) -> str:
    return _series("activity", f'activity="{activity}"')


def _count(series: str) -> str:
    """0 where there is none, but no value while the service is not scraped."""
    return f"sum({series}) or 0 * count({_series('activity')})"


def _growth(name: str, by: str = "") -> str:
    return f"sum by ({by}) (increase({_series(name)}[$__range]))"


_KILOWATT_HOURS = f"{_growth('energy_saved_joules_total')} / {_JOULES_PER_KILOWATT_HOUR}"
_TIMELINE = " or ".join(f"{number} * {_doing(activity)}" for number, activity in enumerate(ACTIVITIES))
_TIMELINE_WORDS = {
    str(number): {"text": words, "color": colour} for number, (words, colour) in enumerate(ACTIVITIES.values())
}

FLEET_SECTIONS = {
    "The fleet now": [
        [
            Panel("Problems", "stat", _count(_series("problem"))),
            Panel("Machines on", "stat", _count(_doing("on"))),
            Panel("Machines asleep", "stat", _count(_doing("asleep"))),
            Panel("Machines waking", "stat", _count(_doing("waking"))),
            Panel("In repair", "stat", _count(_doing("repair"))),
            Panel("In maintenance", "stat", _count(_doing("maintenance"))),
        ],
        [
            Panel("Problems and their fixes", "table", f"max by (node, problem, fix) ({_series('problem')})"),
            Panel(
                "Reservations and other claims, with their end",
                "table",
                f"1000 * max by (node, owner, want) ({_series('claim_end_timestamp_seconds')})",
                "dateTimeAsIso",
                mappings={"0": {"text": "no end set"}},
            ),
        ],
        [
            Panel(
                "What each machine did",
                "state-timeline",
                f"max by (node) ({_TIMELINE})",
                legend="{{node}}",
                mappings=_TIMELINE_WORDS,
            )
        ],
    ],
    "Saved by sleep": [
        [
            Panel("Money saved, estimated", "stat", f"$price * {_KILOWATT_HOURS}"),
            Panel("Energy saved, estimated", "stat", _KILOWATT_HOURS, "kwatth"),
            Panel("Hours asleep", "stat", f"{_growth('asleep_seconds_total')} / 3600"),
            Panel("Usual boot", "stat", f"quantile(0.5, {_series('boot_seconds')})", "s"),
        ],
        [
            Panel(
                "Machines by activity",
                "timeseries",
                f"sum by (activity) ({_series('activity')})",
                legend="{{activity}}",
            ),
            Panel(
                "Power saved",
                "timeseries",
                f"sum by (group) (rate({_series('energy_saved_joules_total')}[$__rate_interval]))",
                "watt",
                "{{group}}",
            ),
        ],
        [
            Panel("Time asleep", "table", _growth("asleep_seconds_total", "node"), "s"),
            Panel("Last boot", "table", f"max by (node) ({_series('boot_seconds')})", "s"),
            Panel("Failures", "table", f"round({_growth('failures_total', 'node, kind')}) > 0"),
        ],
    ],
}
