"""A machine that the service has switched off may not leave the service, because nothing would wake it again."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, NamedTuple

from ...module_utils.cluster.client import Object
from ...module_utils.errors import MetalwakeError
from ...module_utils.names import GROUP_LABEL, LEAVING_ANNOTATION, MAY_REPAIR_LABEL
from ..site import Site

if TYPE_CHECKING:
    from ...module_utils.engine.node import NodeView

# The leaving annotation's value where only the repair ends.
_ONLY_REPAIR = "repair"


class Leaver(NamedTuple):
    """A Node that the service is to stop putting to sleep, or repairing, or both."""

    node: Object
    ends_sleep: bool
    ends_repair: bool

    @property
    def name(self) -> str:
        return str(self.node["metadata"]["name"])

    @property
    def annotation(self) -> str:
        return "true" if self.ends_sleep else _ONLY_REPAIR


def is_with_autoscaler(node: Object) -> bool:
    """Whether the role has given the Node to the autoscaler, to sleep.

    After a run that failed, the service may still have one that is leaving.
    """
    metadata = node["metadata"]
    leaving = metadata.get("annotations", {}).get(LEAVING_ANNOTATION, _ONLY_REPAIR)
    return GROUP_LABEL in metadata.get("labels", {}) or leaving != _ONLY_REPAIR


def may_be_in_repair(node: Object) -> bool:
    metadata = node["metadata"]
    return MAY_REPAIR_LABEL in metadata.get("labels", {}) or LEAVING_ANNOTATION in metadata.get("annotations", {})


def leaving_nodes(nodes: Iterable[Object], keep: Collection[str], repaired: Collection[str] = ()) -> list[Leaver]:
    """`keep` names the machines that go on sleeping, and `repaired` those that go on being repaired."""
    leavers = []
    for node in nodes:
        name = node["metadata"]["name"]
        ends = (is_with_autoscaler(node) and name not in keep, may_be_in_repair(node) and name not in repaired)
        if any(ends):
            leavers.append(Leaver(node, *ends))
    return leavers


def depends_on_a_wake(node: Object) -> bool:
    """Whether the autoscaler has, or may have, switched the machine off. Raises if its record cannot be read."""
    # Imported inside the task, which can report that msgspec is missing.
    from ...module_utils.engine.record import PowerState, Step

    view = _readable_view(node)
    record = view.marks.record
    if record is None or record.in_service or view.shut_down:
        return False
    # A machine that was woken while the service was down is awake, whatever its record says.
    awake = view.has_booted_since(record) or (record.power.state is PowerState.ON and not record.operation)
    return record.step is Step.POWER_OFF or not awake


def refuse_stranding(site: Site, leavers: Iterable[Leaver]) -> None:
    from .repair_state import is_restarting

    # Check mode only pretends to wake the inventory's hosts.
    woken = {one.name for one in site.machines if one.host and site.check_mode and site.shared.wake_sleepers}
    live = [one for one in leavers if one.name not in site.stale_nodes]
    if restarting := [one.name for one in live if one.ends_repair and is_restarting(_readable_view(one.node))]:
        raise MetalwakeError(
            f"This would end the repair of {', '.join(restarting)} in the middle of a restart, and nothing would "
            "switch them on again. Run again when the status playbook shows that the restart is over. "
            "For a machine that is gone for good, delete its Node."
        )
    if sleepers := [
        one.name for one in live if one.ends_sleep and one.name not in woken and depends_on_a_wake(one.node)
    ]:
        raise MetalwakeError(
            f"This would take {', '.join(sleepers)} out of the autoscaler while asleep, and nothing would wake them. "
            "Keep them in the inventory, and either leave them enrolled or wake them with -e "
            "metalwake_wake_sleepers=true. For a machine that is gone for good, delete its Node."
        )


def _readable_view(node: Object) -> NodeView:
    from ...module_utils.engine.node import view_of

    view = view_of(node)
    if view.unreadable:
        raise MetalwakeError(f"{node['metadata']['name']}: {view.unreadable}")
    return view
