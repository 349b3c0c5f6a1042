"""From a component's plan to the cluster."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from dataclasses import dataclass

from ..module_utils.cluster.node_marks import sync_node_marks
from ..module_utils.cluster.object_set import ObjectSet, SyncReport
from ..module_utils.errors import MetalwakeError
from .site import Plan, Settings, Site, set_name
from .variables import ROLES


@dataclass(frozen=True)
class Component:
    """The functions of `components/ROLE.py`.

    `plan` only reads. The others are optional, for what a plan cannot express. They obey `site.check_mode`, and say
    whether anything changed.
    """

    plan: Callable[[Site, Settings], Plan]
    before_apply: Callable[[Site, Plan], bool]
    after_apply: Callable[[Site, Settings], bool]
    before_removal: Callable[[Site], bool]


def load_component(name: str) -> Component:
    if name not in ROLES:
        raise MetalwakeError(f"There is no component {name}. There are: {', '.join(ROLES)}.")
    found = vars(importlib.import_module(f".components.{name}", __package__))
    hooks = {hook: found.get(hook, _no_change) for hook in ("before_apply", "after_apply", "before_removal")}
    return Component(found["plan"], **hooks)


def _no_change(*_arguments: object) -> bool:
    return False


def apply_plan(site: Site, name: str, plan: Plan) -> SyncReport:
    # Labels go first, so that a DaemonSet counts its nodes right from the start.
    marks = sync_node_marks(
        site.cluster, set_name(name), site.nodes, plan.node_labels, plan.node_annotations, dry_run=site.check_mode
    )
    report = ObjectSet(site.cluster, set_name(name), site.namespace, dry_run=site.check_mode).sync(plan.objects)
    return SyncReport(report.objects, marks.changes + report.changes, plan.warnings + marks.warnings + report.warnings)
