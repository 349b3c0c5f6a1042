"""From a component's plan to the cluster."""

from __future__ import annotations

from dataclasses import replace

from ..module_utils.cluster.node_marks import sync_node_marks
from ..module_utils.cluster.object_set import ObjectSet, SyncReport
from .bundles.prune import is_bundle, unused_bundles
from .site import Plan, Site, set_name


def apply_plan(site: Site, name: str, plan: Plan) -> SyncReport:
    """Old code bundles are left for `prune_bundles`, unless the plan is empty and so removes the whole component."""
    # Labels go first, so that a DaemonSet counts its nodes right from the start.
    marks = sync_node_marks(
        site.cluster, set_name(name), site.nodes, plan.node_labels, plan.node_annotations, dry_run=site.check_mode
    )
    report = _object_set(site, name).sync(plan.objects, keep=is_bundle if plan.objects else None)
    return replace(
        report, changes=marks.changes + report.changes, warnings=plan.warnings + marks.warnings + report.warnings
    )


def prune_bundles(site: Site, name: str, applied: SyncReport) -> SyncReport:
    unused = unused_bundles(site, applied)
    return _object_set(site, name).remove(unused) if unused else SyncReport()


def _object_set(site: Site, name: str) -> ObjectSet:
    is_base = name == "metalwake"
    return ObjectSet(site.cluster, set_name(name), site.namespace, dry_run=site.check_mode, may_own_home=is_base)
