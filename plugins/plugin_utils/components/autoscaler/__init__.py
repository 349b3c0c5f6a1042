"""Cluster Autoscaler with our service as its cloud provider, configured from what was discovered.

The rest of this package needs msgspec, so it is imported inside a task, which can report that the library is missing.
"""

from __future__ import annotations

from ...component import Component
from ...site import Plan, Site
from .settings import AutoscalerSettings


def plan(site: Site, settings: AutoscalerSettings) -> Plan:
    from . import planning

    return planning.plan(site, settings)


def before_apply(site: Site, planned: Plan) -> bool:
    from .release import release_others

    return release_others(site, keep=planned.node_labels)


def before_removal(site: Site) -> bool:
    return before_apply(site, Plan())


COMPONENT = Component(AutoscalerSettings, plan, before_apply=before_apply, before_removal=before_removal)
