"""A role's --diff in short: a line for what is created or deleted, and for each label. An update keeps its diff."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from ..module_utils.cluster.client import Object
from ..module_utils.cluster.diff import Change
from ..module_utils.names import RECORD_LABEL
from .listing import names_by, some


def short_diff(changes: Sequence[Change], in_full: Callable[[Change], dict[str, str]]) -> list[dict[str, str]]:
    of_nodes = [change for change in changes if change.is_of_node_marks]
    of_objects = [change for change in changes if not change.is_of_node_marks]
    marks = names_by((mark, change.subject.removeprefix("Node ")) for change in of_nodes for mark in _marks(change))
    lines = [f"{mark} on {some(marks[mark])}" for mark in sorted(marks, key=lambda mark: mark[1:].partition("=")[0])]
    alike = names_by(_line(change) for change in of_objects if change.action != "updated")
    lines += [start + some(ends) for start, ends in alike.items()]
    updates = [in_full(change) for change in of_objects if change.action == "updated"]
    return [{"prepared": "\n".join(lines) + "\n"}, *updates] if lines else updates


def _marks(change: Change) -> Iterator[str]:
    for section in ("labels", "annotations"):
        before, after = (side["metadata"][section].items() for side in (change.before, change.after) if side)
        for sign, marks in (("-", before - after), ("+", after - before)):
            yield from (f"{sign} {section[:-1]} {key}={value}" for key, value in sorted(marks))


def _line(change: Change) -> tuple[str, str]:
    """The start and the end of a change's line. The machines' records share a start, and so one line."""
    sign, obj = "+" if change.after else "-", change.after or change.before or {}
    if RECORD_LABEL in obj["metadata"].get("labels", {}):
        start, slash, name = change.subject.rpartition("/")
        return f"{sign} {start}{slash}", name
    images = _images(obj) if change.after else []
    return f"{sign} {change.subject}", f", which runs {', '.join(images)}" if images else ""


def _images(obj: Object) -> list[str]:
    pod = obj.get("spec", {}).get("template", {}).get("spec", {})
    containers = [*pod.get("containers", []), *pod.get("initContainers", [])]
    return list(dict.fromkeys(container["image"].partition("@")[0] for container in containers))
