"""Taking machines out of the service's care, or only out of sleep or repair.

The service is never stopped for this, so a run that fails or is killed leaves it running. The run's Lease keeps it from
powering anything off, and its marks are removed once the service that had those machines is gone.
"""

from __future__ import annotations

import time
from collections.abc import Mapping
from functools import partial

from msgspec.structs import replace

from ....module_utils.cluster.client import DEPLOYMENT, NODE, POD, Object
from ....module_utils.cluster.nodes import edit_node, merge_into
from ....module_utils.engine.claims import KEEPS_ON
from ....module_utils.engine.marks import patch_for, unmanaged_marks
from ....module_utils.engine.node import view_of
from ....module_utils.engine.store import LeaseWrite, Store
from ....module_utils.errors import MetalwakeError
from ....module_utils.names import (
    APP_LABEL,
    AUTOSCALER_APP,
    GROUP_LABEL,
    LEAVING_ANNOTATION,
    MAY_REPAIR_LABEL,
    TEST_RUN_ANNOTATION,
)
from ....module_utils.polling import wait_out
from ...power.repair_state import why_closed
from ...power.stranding import Leaver, leaving_nodes, refuse_stranding
from ...site import Site

Labels = Mapping[str, Mapping[str, str]]


def begin_release(site: Site, planned: Labels) -> bool:
    """`planned` has the labels of the Nodes that stay. Returns whether any machine leaves."""
    if not _leavers(site.nodes, planned):
        return False
    # Read again, now that we hold the Lease: a power-off that could still be sent has been stored by now.
    leaving = _leavers(site.nodes if site.check_mode else site.cluster.list(NODE), planned)
    refuse_stranding(site, leaving)
    for leaver in leaving:
        patch: Object = {"metadata": {"annotations": {LEAVING_ANNOTATION: leaver.annotation}}}
        if leaver.ends_repair and _stays_closed(site, leaver.node):
            patch["spec"] = {"unschedulable": True}
        if not site.check_mode:
            site.cluster.patch(NODE, leaver.name, patch)
    return True


def finish_release(site: Site) -> bool:
    """Returns whether any machine was still waiting to be released."""
    nodes = site.nodes if site.check_mode else site.cluster.list(NODE)
    leaving = [
        node["metadata"]["name"] for node in nodes if LEAVING_ANNOTATION in node["metadata"].get("annotations", {})
    ]
    if leaving and not site.check_mode:
        # A Deployment that is still there has been waited for, and never runs two pods.
        if not site.cluster.get(DEPLOYMENT, AUTOSCALER_APP, site.namespace):
            _await_stop(site)
        nodes = site.cluster.list(NODE)
        labels = {node["metadata"]["name"]: node["metadata"].get("labels", {}) for node in nodes}
        refuse_stranding(site, _leavers(nodes, labels))
        for name in leaving:
            if MAY_REPAIR_LABEL not in labels.get(name, {}):
                _delete_test_pods(site, name)
                if GROUP_LABEL not in labels.get(name, {}):
                    _end_claims_to_stay_on(site, name)
            edit_node(site.cluster, name, partial(_unmark, site))
    return bool(leaving)


def _leavers(nodes: list[Object], labels: Labels) -> list[Leaver]:
    sleepers, repaired = ({name for name in labels if key in labels[name]} for key in (GROUP_LABEL, MAY_REPAIR_LABEL))
    return leaving_nodes(nodes, sleepers, repaired)


def _stays_closed(site: Site, node: Object) -> bool:
    """A machine whose fault was not cured gets a plain cordon in place of our marks, and the user is told."""
    name = node["metadata"]["name"]
    if why := why_closed(view_of(node)):
        site.warnings.append(
            f"{name} is no longer repaired, and its repair had not succeeded ({why}). So it stays cordoned. Once you "
            f"have fixed it, run: kubectl uncordon {name}"
        )
    return bool(why)


def _delete_test_pods(site: Site, name: str) -> None:
    """The service leaves a failed test pod in place, for its log, so it is deleted here."""
    for metadata in (pod["metadata"] for pod in site.cluster.list(POD, fields=f"spec.nodeName={name}")):
        if TEST_RUN_ANNOTATION in metadata.get("annotations", {}):
            site.cluster.delete(POD, metadata["name"], metadata["namespace"], uid=metadata["uid"])


def _end_claims_to_stay_on(site: Site, name: str) -> None:
    """End the claims that the service made to keep the machine on.

    Their copy in the machine's Lease would outlive the Node's record, and no service is left to end them.
    """
    store = Store(site.cluster, site.namespace)
    while (lease := store.read_lease(name)).record:
        others = tuple(claim for claim in lease.record.claims if claim.want not in KEEPS_ON)
        if others == lease.record.claims:
            return
        rest = replace(lease.record, claims=others) if others else None
        store.write(name, LeaseWrite(store.read_node(name), lease, rest))


def _await_stop(site: Site) -> None:
    ours, alive = f"{APP_LABEL}={AUTOSCALER_APP}", "status.phase!=Failed"
    if wait_out(lambda: site.cluster.list(POD, site.namespace, labels=ours, fields=alive), site.shared.wait_timeout):
        raise MetalwakeError(
            f"The pod of {site.namespace}/{AUTOSCALER_APP} does not stop. If its node is down, delete it with --force."
        )


def _unmark(site: Site, node: Object) -> None:
    node["metadata"]["annotations"].pop(LEAVING_ANNOTATION, None)
    if MAY_REPAIR_LABEL in node["metadata"]["labels"]:
        return
    stays_closed = _stays_closed(site, node)
    if GROUP_LABEL not in node["metadata"]["labels"]:
        view = view_of(node)
        merge_into(node, patch_for(view, unmanaged_marks(view), time.time()))
    if stays_closed:
        node["spec"]["unschedulable"] = True
