"""A machine's state for people, read from its Node alone."""

from __future__ import annotations

from typing import NamedTuple

from ...plugins.module_utils.cluster.client import Object
from .record import Cordon, Failure, Phase
from .state import State
from .view import SCALE_DOWN_DISABLED, view_of

_CURES = {
    Failure.WAKE: "Check its power, its link and Wake-on-LAN in its firmware, then run the wake playbook for it.",
    Failure.POWER_OFF: "Try the shutdown playbook for it, which names what is in the way.",
    Failure.LOST: "Look at its console or its kubelet's log. It is used again as soon as its Node is Ready.",
    Failure.DEVICES: "Check its driver, and the device plugin's pod on it.",
}


class Summary(NamedTuple):
    state: str
    reason: str
    stays_awake: str = ""
    problem: str = ""
    cure: str = ""


def summarize(node: Object) -> Summary | None:
    """None for a Node that the autoscaler does not manage."""
    view = view_of(node)
    if view.unreadable:
        return Summary(Phase.UNKNOWN.value, view.unreadable, "", "The autoscaler leaves it alone.", view.unreadable)
    if view.marks.record is None:
        return None
    state = State.resume(view.marks.record)
    by_admin = f"its Node is annotated {SCALE_DOWN_DISABLED}" if view.admin_disabled_scale_down else ""
    summary = Summary(state.phase.value, state.reason, state.stays_awake or by_admin)
    if state.failure:
        return summary._replace(problem=f"{state.reason}.", cure=_CURES[state.failure])
    if state.phase is Phase.ASLEEP and state.cordon is Cordon.ADMIN:
        return summary._replace(problem="It is cordoned, so it is never woken.", cure="Uncordon it.")
    return summary
