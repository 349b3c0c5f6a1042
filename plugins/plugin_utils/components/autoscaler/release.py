"""Taking machines out of the autoscaler's care. One that sleeps is never let go: nothing would wake it again."""

from __future__ import annotations

import time
from collections.abc import Collection, Sequence

from .....services.autoscaler.machine import has_booted
from .....services.autoscaler.record import Cordon, Phase
from .....services.autoscaler.state import TAINTED_PHASES, State
from .....services.autoscaler.view import Marks, put_marks, view_of
from ....module_utils.cluster.client import DEPLOYMENT, NODE, POD, Object
from ....module_utils.cluster.nodes import edit_node
from ....module_utils.errors import MetalwakeError
from ....module_utils.names import APP_LABEL, AUTOSCALER_APP
from ....module_utils.polling import wait_out
from ...site import Site
from .groups import GROUP_LABEL


def release_others(site: Site, keep: Collection[str]) -> bool:
    """Remove our marks and Cluster Autoscaler's from the Nodes that leave. Returns whether there are any."""
    leaving = _leaving(site.nodes, keep)
    # Check mode only pretends to wake them.
    if not (site.check_mode and site.shared.wake_sleepers):
        _refuse_sleepers(leaving)
    if not leaving or site.check_mode:
        return bool(leaving)
    # While it runs it would put its marks back, or power one of them off. Applying the plan starts it again.
    _scale(site, 0)
    try:
        _await_stop(site)
        leaving = _leaving(site.cluster.list(NODE), keep)
        _refuse_sleepers(leaving)
        for node in leaving:
            edit_node(site.cluster, node["metadata"]["name"], _unmark)
    except MetalwakeError:
        _scale(site, 1)
        raise
    return True


def _leaving(nodes: Sequence[Object], keep: Collection[str]) -> list[Object]:
    return [n for n in nodes if GROUP_LABEL in n["metadata"].get("labels", {}) and n["metadata"]["name"] not in keep]


def _sleeps(node: Object) -> bool:
    view = view_of(node)
    if view.unreadable:
        raise MetalwakeError(f"{node['metadata']['name']}: {view.unreadable}")
    record = view.marks.record
    if record is None or record.phase not in TAINTED_PHASES or view.shut_down:
        return False
    # A machine that was woken while the service was down is awake, whatever its record says.
    return record.phase is Phase.STOPPING or not has_booted(State.resume(record), view)


def _refuse_sleepers(nodes: Sequence[Object]) -> None:
    if sleepers := [node["metadata"]["name"] for node in nodes if _sleeps(node)]:
        raise MetalwakeError(
            f"This would take {', '.join(sleepers)} out of the autoscaler while asleep, and nothing would wake them. "
            "Wake them with the playbook metalwake.k8s.wake and run again, or keep them in the inventory's sleep "
            "group. For a machine that is gone for good, delete its Node."
        )


def _scale(site: Site, replicas: int) -> None:
    if site.cluster.get(DEPLOYMENT, AUTOSCALER_APP, site.namespace):
        site.cluster.patch(DEPLOYMENT, AUTOSCALER_APP, {"spec": {"replicas": replicas}}, site.namespace)


def _await_stop(site: Site) -> None:
    ours, alive = f"{APP_LABEL}={AUTOSCALER_APP}", "status.phase!=Failed"
    if wait_out(lambda: site.cluster.list(POD, site.namespace, labels=ours, fields=alive), site.shared.wait_timeout):
        raise MetalwakeError(
            f"The pod of {site.namespace}/{AUTOSCALER_APP} does not stop. If its node is down, delete it with --force."
        )


def _unmark(node: Object) -> None:
    marks = view_of(node).marks
    ours = marks.record is not None and marks.record.cordon is Cordon.AUTOSCALER
    put_marks(node, Marks(provider_id=marks.provider_id, cordoned=marks.cordoned and not ours), time.time())
