"""From a component's plan to the cluster."""

from __future__ import annotations

import importlib
from types import ModuleType

from ..module_utils.cluster.node_marks import sync_node_marks
from ..module_utils.cluster.object_set import ObjectSet, Outcome
from ..module_utils.errors import MetalwakeError
from .site import Plan, Site, set_name
from .variables import ROLES


def load_component(name: str) -> ModuleType:
    """A module with `plan(site, settings)`.

    For what a plan cannot express it may have `before_removal(site, dry_run)` and
    `after_apply(site, settings, dry_run)`, which say whether they changed anything.
    """
    if name not in ROLES:
        raise MetalwakeError(f"There is no component {name}. There are: {', '.join(ROLES)}.")
    return importlib.import_module(f".components.{name}", __package__)


def realize(site: Site, name: str, plan: Plan) -> Outcome:
    # Labels go first, so that a DaemonSet counts its nodes right from the start.
    marks = sync_node_marks(
        site.cluster, set_name(name), site.nodes, plan.node_labels, plan.node_annotations, dry_run=site.check_mode
    )
    outcome = ObjectSet(site.cluster, set_name(name), site.namespace, dry_run=site.check_mode).sync(plan.objects)
    return Outcome(outcome.objects, marks.changes + outcome.changes, plan.warnings + marks.warnings + outcome.warnings)
