"""Follows other people's DaemonSets, and tells `Rollouts` of those that sleeping machines can hold up."""

from __future__ import annotations

import logging
import time
from dataclasses import dataclass
from datetime import datetime

from ...plugins.module_utils.cluster.client import Cluster, Kind, Object
from ...plugins.module_utils.cluster.holds import pod_name
from ...plugins.module_utils.cluster.nodes import is_ready
from ...plugins.module_utils.cluster.placement import tolerates
from ...plugins.module_utils.cluster.pods import node_of, pods_of
from ...plugins.module_utils.cluster.rollouts import unavailable_allowed
from ...plugins.module_utils.engine.node import Taint
from ...plugins.module_utils.errors import MetalwakeError
from ...plugins.module_utils.names import AUTOSCALER_HARD_TAINT, ROLE_SET_PREFIX, SET_LABEL
from .controller import Controller
from .rollouts import Rollout, Rollouts
from .watched import Watched

DAEMON_SET = Kind("apps/v1", "DaemonSet", "daemonsets", namespaced=True)

_log = logging.getLogger(__name__)
_REVIEW_SECONDS = 2
# A DaemonSet that does not tolerate these leaves sleeping machines out of its rollout.
_SLEEPERS_TAINTS = (Taint(AUTOSCALER_HARD_TAINT, "NoSchedule"), Taint("node.kubernetes.io/unreachable", "NoSchedule"))


@dataclass
class _Followed:
    daemon_set: Object
    changed_at: float
    has_ended: bool
    rollout: Rollout | None = None
    """None until its pods are read."""


def _follow(daemon_set: Object, before: _Followed | None) -> _Followed | None:
    metadata, spec, status = daemon_set["metadata"], daemon_set["spec"], daemon_set["status"]
    # The roles finish their own rollouts while machines sleep.
    is_ours = metadata.get("labels", {}).get(SET_LABEL, "").startswith(ROLE_SET_PREFIX)
    rolls = spec["updateStrategy"]["type"] == "RollingUpdate" and "deletionTimestamp" not in metadata
    if is_ours or not rolls or not tolerates(spec["template"]["spec"], _SLEEPERS_TAINTS):
        return None
    counts = {status.get(key, 0) for key in ("desiredNumberScheduled", "updatedNumberScheduled", "numberAvailable")}
    has_ended = len(counts) == 1 and status.get("observedGeneration") == metadata["generation"]
    if before and before.daemon_set["metadata"]["generation"] == metadata["generation"]:
        return _Followed(daemon_set, before.changed_at, has_ended or before.has_ended)
    return _Followed(daemon_set, _changed_at(metadata), has_ended)


def _changed_at(metadata: Object) -> float:
    """When the spec last changed, by its managedFields, so that our restart does not reset the time limit."""
    edits = [entry.get("time") for entry in metadata.get("managedFields", []) if "f:spec" in entry.get("fieldsV1", {})]
    return max(datetime.fromisoformat(text).timestamp() for text in [metadata["creationTimestamp"], *edits] if text)


class DaemonSets:
    def __init__(self, cluster: Cluster, controller: Controller, rollouts: Rollouts) -> None:
        self._cluster, self._controller, self._rollouts = cluster, controller, rollouts
        self._limit = controller.fleet.config.upkeep.rollout_time
        self._watched = Watched(cluster, DAEMON_SET, _follow, "Rollouts wake no machine")

    def watch(self) -> None:
        self._watched.watch()

    def review(self) -> None:
        self._controller.synced.wait()
        while True:
            time.sleep(_REVIEW_SECONDS)
            if (followed := self._watched.current() if self._limit else []) is None:
                continue
            began_after = time.time() - self._limit
            try:
                unfinished = [self._read(one) for one in followed if not one.has_ended and one.changed_at > began_after]
            except MetalwakeError as error:
                _log.warning("Cannot tell which machines a rollout needs: %s", error)
                continue
            with self._controller.lock:
                self._rollouts.review(unfinished, time.time())

    def _read(self, followed: _Followed) -> Rollout:
        """Its pods are listed again only when its status has changed."""
        if followed.rollout is None:
            daemon_set, status = followed.daemon_set, followed.daemon_set["status"]
            pods, desired = pods_of(self._cluster, daemon_set), status["desiredNumberScheduled"]
            unready = [pod for pod in pods if "deletionTimestamp" in pod["metadata"] or not is_ready(pod)]
            nodes = frozenset(map(node_of, pods))
            followed.rollout = Rollout(
                name=pod_name(daemon_set),
                until=followed.changed_at + self._limit,
                may_be_unavailable=unavailable_allowed(daemon_set["spec"]["updateStrategy"]["rollingUpdate"], desired),
                nodes=nodes,
                ready_nodes=nodes - set(map(node_of, unready)),
                has_pods_to_start=status.get("updatedNumberScheduled", 0) < desired
                or any(pod["status"]["phase"] == "Pending" for pod in unready),
            )
        return followed.rollout
