"""The fleet as `status_info` returns it: as data, and as text for a terminal."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..module_utils.cluster.client import Object
from ..module_utils.cluster.reservations import Reservation
from ..module_utils.engine.claims import Claim
from .fleet.machines import describe_reservation
from .fleet.view import FleetView, MachineView, view_fleet
from .fleet.words import amount, kilowatt_hours, length, some, timestamp
from .listing import counted, names_by
from .site import Site

_HEADINGS = ("MACHINE", "POWER", "GPUS", "RESOURCES", "HEALTH")
_NAMES_IN_A_LINE = 8


def status(site: Site, now: float | None = None) -> dict[str, Any]:
    fleet = view_fleet(site, now or time.time())
    return {
        "machines": [_machine(machine) for machine in fleet.machines],
        "groups": [
            {
                "name": one.name,
                "machines": one.machines,
                "on": one.on,
                **one.limits._asdict(),
                "until": timestamp(one.until),
            }
            for one in fleet.groups
        ],
        "pending": [
            {
                "pod": pod.name,
                "since": timestamp(pod.since),
                "machine": pod.machine,
                "wait_seconds": None if pod.wait_seconds is None else round(pod.wait_seconds),
                "why": pod.why,
                "fix": pod.fix,
            }
            for pod in fleet.pending
        ],
        "problems": [{"subject": one.subject, "problem": one.text} for one in fleet.problems],
        "faults": fleet.faults.entries(),
        "repairs": [repair._asdict() for repair in fleet.repairs],
        "reservations": [_reservation(name, one) for name, one in fleet.reservations],
        "saved": _saved(fleet.machines),
        "report": "\n".join(map(_one_line, _lines(fleet))),
    }


def _machine(machine: MachineView) -> Object:
    return {
        "name": machine.name,
        "power": machine.power,
        "gpus": machine.gpus,
        "resources": machine.resources,
        "health": machine.health,
        "stays_awake": machine.stays_awake,
        "group": machine.group,
        "why": machine.explanation.why,
        "outlook": machine.explanation.outlook,
        "may_sleep_at": timestamp(machine.explanation.may_sleep_at),
        "pods": machine.pods,
        "claims": [_claim(claim) for claim in machine.claims],
    }


def _claim(claim: Claim) -> Object:
    return {"owner": claim.owner, "want": claim.want.value, "reason": claim.reason, "until": timestamp(claim.until)}


def _reservation(node: str, one: Reservation) -> Object:
    return {
        "node": node,
        "owner": one.owner,
        "until": timestamp(one.until),
        "exclusive": one.exclusive,
        "reason": one.reason,
    }


def _saved(machines: Sequence[MachineView]) -> Object:
    return {
        "hours_asleep": round(sum(one.asleep_seconds for one in machines) / 3600, 3),
        "kwh": round(sum((kilowatt_hours(one.asleep_seconds, one.watts) for one in machines), 0.0), 4),
    }


def _lines(fleet: FleetView) -> Iterator[str]:
    yield from _table(fleet.machines)
    reasons = ((one.name, f"{one.explanation.why} {one.explanation.outlook}") for one in fleet.machines)
    yield from _section("Why:", _merged(reasons))
    yield from _section("Groups:", [(one.name, one.says) for one in fleet.groups if one.says])
    yield from _section("Pending pods:", _merged((pod.name, pod.why) for pod in fleet.pending))
    yield from _section("Problems:", [(one.subject, one.text) for one in fleet.problems]) or ["", "No problems."]
    yield from fleet.faults.lines()
    # Once a repair needs a person, it is among the problems.
    yield from _section("Repairs:", [(one.node, one.says) for one in fleet.repairs if not one.fix])
    reserved = [(name, describe_reservation(one, fleet.now)) for name, one in fleet.reservations]
    yield from _section("Reservations:", reserved)
    yield from _energy(fleet.machines)


def _section(heading: str, entries: Sequence[tuple[str, str]]) -> list[str]:
    return ["", heading, *(f"- {subject}: {text}" for subject, text in entries)] if entries else []


def _merged(entries: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Subjects with the same text share a line."""
    subjects = names_by((text, subject) for subject, text in entries)
    return [(some(names, _NAMES_IN_A_LINE), text) for text, names in subjects.items()]


def _energy(machines: Sequence[MachineView]) -> list[str]:
    sleepers = [one for one in machines if one.asleep_seconds]
    if not sleepers:
        return []
    slept = f"{length(sum(one.asleep_seconds for one in sleepers))} of sleep"
    if not any(one.watts for one in sleepers):
        return ["", f"Saved so far: {slept}. Set autoscaler_idle_watts to see that in kWh."]
    energy = amount(sum(kilowatt_hours(one.asleep_seconds, one.watts) for one in sleepers))
    unknown = sum(not one.watts for one in sleepers)
    left_out = f" That leaves out {counted(unknown, 'machine')} without autoscaler_idle_watts." if unknown else ""
    return ["", f"Saved so far: {energy} kWh in {slept}, estimated from the idle watts.{left_out}"]


def _one_line(text: str) -> str:
    """Others write some of these texts, which must not add lines or steer the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text).rstrip()


def _table(machines: Sequence[MachineView]) -> list[str]:
    rows: list[Sequence[str]] = [_HEADINGS]
    for one in machines:
        resources = " ".join(f"{name}={count}" for name, count in one.resources.items())
        rows.append([cell or "-" for cell in (one.name, one.power, one.gpus, resources, one.health)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) for row in rows]
