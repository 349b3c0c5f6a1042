"""The features that watch something in the cluster, and make claims from it."""

from __future__ import annotations

from collections.abc import Callable

from ...plugins.module_utils.cluster.client import Cluster
from .certificates import Certificates
from .controller import Controller
from .daemon_sets import DaemonSets
from .pinned import PinnedPods
from .renewals import Renewals
from .reporter import Reporter
from .rollouts import Rollouts


def claimant_loops(cluster: Cluster, controller: Controller, reporter: Reporter) -> list[Callable[[], None]]:
    """Each needs a thread. One that is switched off watches nothing, and still ends its old claims."""
    groups, upkeep = controller.groups, controller.fleet.config.upkeep
    if not groups.members:
        return []
    pinned = PinnedPods(cluster, controller)
    daemon_sets = DaemonSets(cluster, controller, Rollouts(groups, reporter.complain))
    renewals = Renewals(cluster, controller, Certificates(groups, reporter.would))
    watches = [pinned.watch_pods, upkeep.rollout_time and daemon_sets.watch, upkeep.certificate_life and renewals.watch]
    return [pinned.review, daemon_sets.review, renewals.review, *filter(callable, watches)]
