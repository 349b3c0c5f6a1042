"""A machine's state for people, read from its Node alone."""

from __future__ import annotations

from typing import NamedTuple

from ..cluster.client import Object
from ..names import SCALE_DOWN_DISABLED
from .node import NodeView, view_of
from .record import Cordon, Failure, Phase, PowerState

_FIXES = {
    Failure.WAKE: "Check its power, its link and Wake-on-LAN in its firmware, then run the wake playbook for it.",
    Failure.POWER_OFF: "Try the shutdown playbook for it, which says what keeps it on.",
    Failure.LOST: "Look at its console or its kubelet's log. It is used again as soon as its Node is Ready.",
    Failure.DEVICES: "Check its driver, and the device plugin's pod on it.",
    Failure.REBOOT: (
        "Look at its console. It is used again once its Node is Ready and nothing else, such as a repair, keeps pods "
        "off it."
    ),
}
_RUNNING = "It was shut down by hand, but it is running and takes no pods."
_RUNNING_FIX = "Run the wake playbook to use it, or the shutdown playbook to switch it off."


class Summary(NamedTuple):
    state: str
    reason: str
    stays_awake: str = ""
    problem: str = ""
    fix: str = ""


def summarize(node: Object) -> Summary | None:
    """None for a Node that neither the autoscaler nor a shutdown by hand has marked."""
    view = view_of(node)
    summary, notes = _of_power(view), view.marks.record.notes if view.marks.record else ()
    note = next((note for note in notes if note.says), None)
    if summary is None or note is None:
        return summary
    return (
        summary._replace(problem=note.says, fix=note.fix)
        if note.fix
        else summary._replace(reason=note.says.rstrip("."))
    )


def problems_of(view: NodeView) -> dict[str, str]:
    """All that needs a person, each with its fix. A summary has room for only one."""
    power, notes = _of_power(view), view.marks.record.notes if view.marks.record else ()
    found = {note.says: note.fix for note in notes if note.fix}
    return {**found, power.problem: power.fix} if power and power.problem else found


def _of_power(view: NodeView) -> Summary | None:
    record = view.marks.record
    if view.unreadable:
        return Summary(Phase.UNKNOWN.value, view.unreadable, "", "The autoscaler leaves it alone.", view.unreadable)
    if record is None or not (record.managed or view.shut_down):
        return Summary(Phase.SHUT_DOWN.value, "It was shut down by hand") if view.shut_down else None
    if view.shut_down and not (record.runner and record.step):
        summary = Summary(Phase.SHUT_DOWN.value, record.reason)
        running = record.power.state is PowerState.ON or view.has_booted_since(record)
        # Format 1 does not say which Ready is left over from before the power-off.
        return summary._replace(problem=_RUNNING, fix=_RUNNING_FIX) if running and record.version > 1 else summary
    by_admin = f"its Node is annotated {SCALE_DOWN_DISABLED}" if view.admin_disabled_scale_down else ""
    summary = Summary(record.phase.value, record.reason, record.stays_awake or by_admin)
    if record.failure:
        return summary._replace(problem=f"{record.problem}.", fix=_FIXES[record.failure])
    if record.phase is Phase.LOST:
        return summary._replace(
            problem="Its Node is not Ready, and it is not known to be off.", fix=_FIXES[Failure.LOST]
        )
    if record.phase is Phase.UNKNOWN and record.reason:
        return summary._replace(problem=f"{record.reason}.", fix="Its state is read again every few seconds.")
    if record.phase is Phase.ASLEEP and record.cordon is Cordon.ADMIN:
        return summary._replace(problem="It is cordoned, so it is never woken.", fix="Uncordon it.")
    return summary
