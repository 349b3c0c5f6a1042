"""A machine that sleeps is never let go, because nothing would wake it again."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ...module_utils.cluster.client import Object
from ...module_utils.errors import MetalwakeError
from ...module_utils.names import GROUP_LABEL, LEAVING_ANNOTATION
from ..site import Site


def is_with_autoscaler(node: Object) -> bool:
    """Given to it by the role. After a run that failed, the service may still have a machine that is leaving."""
    metadata = node["metadata"]
    return GROUP_LABEL in metadata.get("labels", {}) or LEAVING_ANNOTATION in metadata.get("annotations", {})


def leaving_nodes(nodes: Iterable[Object], keep: Collection[str]) -> list[Object]:
    return [node for node in nodes if is_with_autoscaler(node) and node["metadata"]["name"] not in keep]


def depends_on_a_wake(node: Object) -> bool:
    """Whether the autoscaler has, or may have, switched the machine off. Raises if its record cannot be read."""
    # Imported inside the task, which can report that msgspec is missing.
    from ...module_utils.engine.node import view_of
    from ...module_utils.engine.record import PowerState, Step

    view = view_of(node)
    if view.unreadable:
        raise MetalwakeError(f"{node['metadata']['name']}: {view.unreadable}")
    record = view.marks.record
    if record is None or record.in_service or view.shut_down:
        return False
    # A machine that was woken while the service was down is awake, whatever its record says.
    awake = view.has_booted_since(record) or (record.power.state is PowerState.ON and not record.operation)
    return record.step is Step.POWER_OFF or not awake


def refuse_stranding(site: Site, nodes: Iterable[Object]) -> None:
    """`nodes` are about to leave the autoscaler."""
    # Check mode only pretends to wake the inventory's hosts.
    woken = {one.name for one in site.machines if one.host and site.check_mode and site.shared.wake_sleepers}
    live = (node for node in nodes if node["metadata"]["name"] not in woken | site.stale_nodes.keys())
    if sleepers := [node["metadata"]["name"] for node in live if depends_on_a_wake(node)]:
        raise MetalwakeError(
            f"This would take {', '.join(sleepers)} out of the autoscaler while asleep, and nothing would wake them. "
            "Keep them in the inventory, and either enrolled or woken with -e metalwake_wake_sleepers=true. "
            "For a machine that is gone for good, delete its Node."
        )
