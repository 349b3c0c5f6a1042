"""Cluster Autoscaler with our service as its cloud provider, configured from what was discovered.

The rest of this package needs msgspec, so it is imported inside a task, which can report that the library is missing.
"""

from __future__ import annotations

from ....module_utils.cluster.client import Object
from ...component import Component
from ...power.stranding import leaving_nodes, refuse_stranding
from ...site import Plan, Site
from .settings import AutoscalerSettings


def plan(site: Site, settings: AutoscalerSettings) -> Plan:
    from . import planning

    return planning.plan(site, settings)


def refuse_early(site: Site, settings: AutoscalerSettings) -> None:
    from .planning import looked_after
    from .repair import refuse_unworkable

    if settings.enabled:
        refuse_unworkable(site, settings)
    if leaving_nodes(site.nodes, ()):
        sleepers, repaired = looked_after(site) if settings.enabled else ({}, {})
        refuse_stranding(site, leaving_nodes(site.nodes, sleepers, repaired))


def before_apply(site: Site, planned: Plan) -> bool:
    from .release import begin_release

    return begin_release(site, planned.node_labels)


def after_removal(site: Site) -> bool:
    from .release import finish_release

    return finish_release(site)


def for_diff(obj: Object) -> Object:
    from .config_diff import without_arguments

    return without_arguments(obj)


COMPONENT = Component(
    AutoscalerSettings,
    plan,
    refuse_early=refuse_early,
    before_apply=before_apply,
    after_apply=lambda site, settings: after_removal(site),
    before_removal=lambda site: before_apply(site, Plan()),
    after_removal=after_removal,
    for_diff=for_diff,
)
