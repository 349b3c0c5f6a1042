"""From a component's plan to the cluster."""

from __future__ import annotations

from ..module_utils.cluster.node_marks import sync_node_marks
from ..module_utils.cluster.object_set import ObjectSet, SyncReport
from .site import Plan, Site, set_name


def apply_plan(site: Site, name: str, plan: Plan) -> SyncReport:
    # Labels go first, so that a DaemonSet counts its nodes right from the start.
    marks = sync_node_marks(
        site.cluster, set_name(name), site.nodes, plan.node_labels, plan.node_annotations, dry_run=site.check_mode
    )
    report = ObjectSet(site.cluster, set_name(name), site.namespace, dry_run=site.check_mode).sync(plan.objects)
    return SyncReport(report.objects, marks.changes + report.changes, plan.warnings + marks.warnings + report.warnings)
