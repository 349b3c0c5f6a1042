"""Wakes machines for pods that are tied to them by host name or by a local volume.

Cluster Autoscaler never does: it tries pods on a made-up node, which has another host name.
"""

from __future__ import annotations

import logging
import time
from dataclasses import dataclass, field
from threading import Event

from ...plugins.module_utils.cluster.client import POD, Cluster, Kind, Object
from ...plugins.module_utils.cluster.holds import is_work, pod_name
from ...plugins.module_utils.cluster.nodes import condition
from ...plugins.module_utils.cluster.placement import (
    Terms,
    has_room,
    matches,
    names_hosts,
    own_constraints,
    requests,
    tolerates,
)
from ...plugins.module_utils.engine.claims import Claim, Want
from ...plugins.module_utils.errors import MetalwakeError
from .controller import Controller
from .fleet import Member
from .groups import is_serving, is_upcoming
from .template import allocatable_when_on, labels_when_on, taints_when_on

CLAIM = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims", namespaced=True)
VOLUME = Kind("v1", "PersistentVolume", "persistentvolumes", namespaced=False)

_log = logging.getLogger(__name__)
_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_REVIEW_SECONDS = 2
_LONGEST_RECHECK_SECONDS = 60
# The scheduler's time to place a pod on a machine that has just arrived, before we try the next that it allows.
_SETTLE_SECONDS = 30


@dataclass
class _Waiting:
    name: str
    namespace: str
    spec: Object
    volumes: list[Terms] = field(default_factory=list)
    first_seen: float = field(default_factory=time.time)
    read_volumes_at: float = 0
    woken: dict[str, float] = field(default_factory=dict)


def _claim_names(spec: Object) -> list[str]:
    return [
        one["persistentVolumeClaim"]["claimName"] for one in spec.get("volumes", []) if "persistentVolumeClaim" in one
    ]


def _may_be_pinned(pod: Object) -> bool:
    spec = pod["spec"]
    stuck = spec.get("nodeName") or condition(pod, "PodScheduled").get("reason") == "Unschedulable"
    if not stuck or not is_work(pod) or "deletionTimestamp" in pod["metadata"]:
        return False
    return bool(_claim_names(spec)) or any(map(names_hosts, own_constraints(spec)))


class PinnedPods:
    def __init__(self, cluster: Cluster, controller: Controller) -> None:
        self._cluster = cluster
        self._controller = controller
        self._waiting: dict[str, _Waiting] = {}
        self._news = Event()

    def watch_pods(self) -> None:
        complained = False
        while True:
            waiting: dict[str, _Waiting] = {}
            try:
                for change, pod in self._cluster.follow(POD, fields="status.phase=Pending"):
                    if change == "SYNCED":
                        self._waiting, complained = waiting, False
                    elif change != "DELETED" and _may_be_pinned(pod):
                        entry = _Waiting(pod_name(pod), pod["metadata"]["namespace"], pod["spec"])
                        waiting.setdefault(pod["metadata"]["uid"], entry).spec = pod["spec"]
                    else:
                        waiting.pop(pod["metadata"]["uid"], None)
                        continue
                    self._news.set()
            except MetalwakeError as error:
                self._waiting = {}
                if not complained:
                    _log.warning("Pinned pods wake no machine until pods can be watched. %s", error)
                complained = True
                time.sleep(_REVIEW_SECONDS)

    def review(self) -> None:
        self._controller.synced.wait()
        while True:
            self._news.wait(_REVIEW_SECONDS)
            self._news.clear()
            for pod in list(self._waiting.values()):
                try:
                    self._consider(pod)
                except MetalwakeError as error:
                    _log.warning("Cannot tell where the pod %s may run: %s", pod.name, error)

    def _consider(self, pod: _Waiting) -> None:
        groups = self._controller.groups
        if not any(pool.wakeable for pool in groups.pools.values()):
            return
        candidates = self._candidates(pod)
        with self._controller.lock:
            now = time.time()
            if any(
                is_upcoming(one) or (is_serving(one) and now - one.record.handed_back_at < _SETTLE_SECONDS)
                for one in candidates
            ):
                return
            # A pod that did not start on its machine must not keep power-cycling it.
            pause = groups.fleet.config.timing.quarantine
            untried = [one for one in candidates if now - pod.woken.get(one.name, 0) > pause]
            claim = Claim("pinned-pod", Want.ON, f"the pod {pod.name} is pinned to it")
            if member := groups.wake_one(untried, claim, now):
                pod.woken[member.name] = now

    def _candidates(self, pod: _Waiting) -> list[Member]:
        """The machines that could run the pod, or none if it is not pinned."""
        members = self._controller.groups.members
        if bound_to := pod.spec.get("nodeName"):
            allowed, pinned = [members[bound_to]] if bound_to in members else [], True
        else:
            own, volumes = own_constraints(pod.spec), self._volume_constraints(pod)
            found = [{one for one in members.values() if _allows(terms, one)} for terms in (*volumes, *own)]
            # Storage drivers mark a volume's node with labels of their own.
            pinned = any(map(names_hosts, (*volumes, *own))) or any(len(few) == 1 for few in found[: len(volumes)])
            allowed = list(set.intersection(*found)) if pinned else []
        wanted = requests(pod.spec)
        return [
            one
            for one in allowed
            if tolerates(pod.spec, taints_when_on(one)) and has_room(wanted, allocatable_when_on(one))
        ]

    def _volume_constraints(self, pod: _Waiting) -> list[Terms]:
        now = time.time()
        if now >= pod.read_volumes_at:
            # A new pod's claim may be bound at any moment. An old one's seldom changes.
            pod.read_volumes_at = now + min((now - pod.first_seen) / 2, _LONGEST_RECHECK_SECONDS)
            pod.volumes = [terms for name in _claim_names(pod.spec) for terms in self._claim_constraints(pod, name)]
        return pod.volumes

    def _claim_constraints(self, pod: _Waiting, name: str) -> list[Terms]:
        claim = self._cluster.get(CLAIM, name, pod.namespace) or {}
        if volume_name := claim.get("spec", {}).get("volumeName"):
            volume = self._cluster.get(VOLUME, volume_name) or {}
            required = volume.get("spec", {}).get("nodeAffinity", {}).get("required")
            return [required["nodeSelectorTerms"]] if required else []
        return own_constraints({"nodeName": claim.get("metadata", {}).get("annotations", {}).get(_SELECTED_NODE)})


def _allows(terms: Terms, member: Member) -> bool:
    return matches(terms, member.name, member.node.labels or labels_when_on(member))
