"""Taking machines out of the autoscaler's care.

The service is never stopped for this, so a run that fails or is killed leaves it running. The run's Lease keeps it from
powering anything off, and its marks are removed once the service that had those machines is gone.
"""

from __future__ import annotations

import time
from collections.abc import Collection

from ....module_utils.cluster.client import DEPLOYMENT, NODE, POD, Object
from ....module_utils.cluster.nodes import edit_node, merge_into
from ....module_utils.engine.marks import patch_for, unmanaged_marks
from ....module_utils.engine.node import view_of
from ....module_utils.errors import MetalwakeError
from ....module_utils.names import APP_LABEL, AUTOSCALER_APP, GROUP_LABEL, LEAVING_ANNOTATION
from ....module_utils.polling import wait_out
from ...power.stranding import leaving_nodes, refuse_stranding
from ...site import Site


def begin_release(site: Site, keep: Collection[str]) -> bool:
    """Returns whether any machine leaves."""
    if not leaving_nodes(site.nodes, keep):
        return False
    # Read again, now that we hold the Lease: a power-off that could still be sent has been stored by now.
    leaving = leaving_nodes(site.nodes if site.check_mode else site.cluster.list(NODE), keep)
    refuse_stranding(site, leaving)
    for node in [] if site.check_mode else leaving:
        site.cluster.patch(NODE, node["metadata"]["name"], {"metadata": {"annotations": {LEAVING_ANNOTATION: "true"}}})
    return True


def finish_release(site: Site) -> bool:
    """Returns whether any machine had still to be released."""
    nodes = site.nodes if site.check_mode else site.cluster.list(NODE)
    leaving = [
        node["metadata"]["name"] for node in nodes if LEAVING_ANNOTATION in node["metadata"].get("annotations", {})
    ]
    if leaving and not site.check_mode:
        # A Deployment that is still there has been waited for, and never runs two pods.
        if not site.cluster.get(DEPLOYMENT, AUTOSCALER_APP, site.namespace):
            _await_stop(site)
        ungrouped = (node for node in site.cluster.list(NODE) if GROUP_LABEL not in node["metadata"].get("labels", {}))
        refuse_stranding(site, leaving_nodes(ungrouped, keep=()))
        for name in leaving:
            edit_node(site.cluster, name, _unmark)
    return bool(leaving)


def _await_stop(site: Site) -> None:
    ours, alive = f"{APP_LABEL}={AUTOSCALER_APP}", "status.phase!=Failed"
    if wait_out(lambda: site.cluster.list(POD, site.namespace, labels=ours, fields=alive), site.shared.wait_timeout):
        raise MetalwakeError(
            f"The pod of {site.namespace}/{AUTOSCALER_APP} does not stop. If its node is down, delete it with --force."
        )


def _unmark(node: Object) -> None:
    node["metadata"]["annotations"].pop(LEAVING_ANNOTATION, None)
    if GROUP_LABEL not in node["metadata"]["labels"]:
        view = view_of(node)
        merge_into(node, patch_for(view, unmanaged_marks(view), time.time()))
