"""The end of site.yml: what the run found, changed and left waiting, in a few lines for any number of machines."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum

from ..module_utils.cluster.client import Object
from .listing import counted, names_by, some

_MOST_LINES = 12
_MOST_WARNINGS = 5


class Missed(Enum):
    """Why a run has not configured a host, with a placeholder for the hosts' names."""

    FAILED = "Failed, so changes on the host wait: {} (the errors are above)"
    UNREACHABLE = "Not reached, so changes on the host wait: {} (check with ansible all -b -m ping)"
    DOWN = "Off or not Ready, so changes on the host wait: {} (the playbook status says why)"
    ASLEEP = "Asleep, so changes on the host wait: {} (-e metalwake_wake_sleepers=true wakes them)"
    NOT_IN_PLAY = "Outside --limit, so changes on the host wait: {}"


@dataclass(frozen=True, kw_only=True)
class Run:
    check_mode: bool = False
    diff_is_short: bool = False
    results: Mapping[str, Object] = field(default_factory=dict)
    """What the module `component` returned, for each role that ran."""
    other_changes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """What the roles' other tasks changed, each with the hosts that it was on, if any."""
    missed: Mapping[str, Missed] = field(default_factory=dict)
    warnings: Sequence[str] = ()


def summary(run: Run) -> str:
    changes, warnings = list(_changes(run)), list(dict.fromkeys(run.warnings))
    # The notes of discovery are what was found. Those of metalwake are about the hosts that were missed.
    others = (result for role, result in run.results.items() if role not in ("discovery", "metalwake"))
    notes = [note for result in others for note in result["notes"]]
    if changes and run.diff_is_short:
        notes.insert(0, "To see each new object and file in full, add -e metalwake_full_diff=true.")
    sections = (
        ("Found", _at_most(_MOST_LINES, run.results.get("discovery", {}).get("notes", []), "-v shows them all")),
        ("Would change" if run.check_mode else "Changed", changes or ["Nothing"]),
        ("Waiting", list(_waiting(run)) or ["Nothing"]),
        ("Notes", _at_most(_MOST_LINES, notes, "-v shows them all")),
        ("Warnings", _at_most(_MOST_WARNINGS, warnings, "they are above")),
    )
    return "\n".join("\n  ".join([f"{title}:", *lines]) for title, lines in sections if lines)


def _at_most(most: int, lines: Sequence[str], where: str) -> list[str]:
    return [*lines[:most], f"and {len(lines) - most} more ({where})"] if len(lines) > most + 1 else list(lines)


def _changes(run: Run) -> Iterator[str]:
    for role, result in run.results.items():
        nodes = sum(change["object"].startswith("Node ") for change in result["changes"])
        actions = Counter(one["action"] for one in result["changes"] if not one["object"].startswith("Node "))
        parts = [f"{counted(number, 'object')} {action}" for action, number in actions.items()]
        parts += [f"labels or annotations of {counted(nodes, 'node')}"] if nodes else []
        if result["changed"]:
            yield f"{role}: {', '.join(parts) or 'its stored state'}"
    for what, hosts in run.other_changes.items():
        yield f"{what}: {some(hosts)}" if hosts else what


def _waiting(run: Run) -> Iterator[str]:
    hosts = names_by((why, host) for host, why in run.missed.items())
    yield from (why.value.format(some(hosts[why])) for why in Missed if why in hosts)
    roles = names_by((tuple(one["not_waited_for"]), role) for role, one in run.results.items() if one["not_waited_for"])
    for nodes, names in roles.items():
        yield f"Not working yet on {some(nodes)}: {', '.join(names)} (the warnings say why)"
