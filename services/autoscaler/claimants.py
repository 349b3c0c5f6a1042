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
from .warm_keeper import WarmKeeper


def claimant_loops(cluster: Cluster, controller: Controller, reporter: Reporter) -> list[Callable[[], None]]:
    """Each loop needs a thread. A feature that is switched off watches nothing, but still ends its old claims."""
    groups, upkeep = controller.groups, controller.fleet.config.upkeep
    renewals = Renewals(cluster, controller, Certificates(groups, reporter.would))
    warm = WarmKeeper(cluster, controller)
    # A machine that is only repaired may have claims from when it slept.
    if not groups.members:
        return [renewals.review]
    pinned = PinnedPods(cluster, controller)
    daemon_sets = DaemonSets(cluster, controller, Rollouts(groups, reporter.complain))
    loops = [pinned.watch_pods, pinned.review, daemon_sets.review, renewals.review]
    if upkeep.rollout_time:
        loops.append(daemon_sets.watch)
    if upkeep.certificate_life:
        loops.append(renewals.watch)
    return [*loops, *warm.loops]
