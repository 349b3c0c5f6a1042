"""Wakes machines for pods that are tied to them by host name or by a local volume.

Cluster Autoscaler never does: it tries pods on a made-up node, which has another host name.
"""

from __future__ import annotations

import logging
import math
import time
from collections import defaultdict
from dataclasses import dataclass, field

from ...plugins.module_utils.cluster.client import POD, Cluster, Kind, Object
from ...plugins.module_utils.cluster.holds import is_work, pod_name
from ...plugins.module_utils.cluster.nodes import condition
from ...plugins.module_utils.cluster.placement import Terms, has_room, names_hosts, own_constraints, requests, tolerates
from ...plugins.module_utils.engine.claims import Claim, Want
from ...plugins.module_utils.errors import MetalwakeError
from .controller import Controller
from .fleet import Member
from .groups import is_serving, is_upcoming
from .machine_index import MachineIndex
from .template import allocatable_when_on, taints_when_on
from .watched import Watched

CLAIM = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims", namespaced=True)
VOLUME = Kind("v1", "PersistentVolume", "persistentvolumes", namespaced=False)

_log = logging.getLogger(__name__)
_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_PLACING_FIELDS = ("nodeName", "nodeSelector", "affinity", "tolerations", "resources", "overhead")
_SIZING_FIELDS = ("resources", "restartPolicy")
_REVIEW_SECONDS = 2
_LONGEST_RECHECK_SECONDS = 60
_RECHECKS_A_SECOND = 5
# The scheduler's time to place a pod on a machine that has just arrived, before we try the next that it allows.
_SETTLE_SECONDS = 30


@dataclass(eq=False)
class _Waiting:
    name: str
    namespace: str
    spec: Object
    claims: list[str]
    first_seen: float = field(default_factory=time.time)
    volumes: list[Terms] = field(default_factory=list)
    read_volumes_at: float = 0
    candidates: list[Member] | None = None
    """The machines that could run it, or none if it is not pinned. None until that is worked out."""
    woken: dict[str, float] = field(default_factory=dict)


def _waiting(pod: Object, before: _Waiting | None) -> _Waiting | None:
    """None for a pod that cannot be pinned, or does not wait."""
    spec = pod["spec"]
    stuck = spec.get("nodeName") or condition(pod, "PodScheduled").get("reason") == "Unschedulable"
    if not stuck or not is_work(pod) or "deletionTimestamp" in pod["metadata"]:
        return None
    volumes = spec.get("volumes", [])
    claims = [one["persistentVolumeClaim"]["claimName"] for one in volumes if "persistentVolumeClaim" in one]
    if not (claims or any(map(names_hosts, own_constraints(spec)))):
        return None
    placing = {name: spec[name] for name in _PLACING_FIELDS if name in spec}
    for kind in ("containers", "initContainers"):
        placing[kind] = [{key: one[key] for key in _SIZING_FIELDS if key in one} for one in spec.get(kind, [])]
    if before and before.spec == placing:
        # The scheduler's message about a pod changes once its volume claim is bound.
        before.read_volumes_at = math.inf if before.read_volumes_at == math.inf else 0
        return before
    waiting = _Waiting(pod_name(pod), pod["metadata"]["namespace"], placing, claims)
    waiting.woken = before.woken if before else {}
    return waiting


class PinnedPods:
    """While nothing changes, a review looks at each machine once, and only at the pods of those that it may wake."""

    def __init__(self, cluster: Cluster, controller: Controller) -> None:
        self._cluster, self._controller = cluster, controller
        self._pods = Watched(cluster, POD, _waiting, "Pinned pods wake no machine", fields="status.phase=Pending")
        self.watch_pods = self._pods.watch
        self._index = MachineIndex(controller.groups.members.values())
        self._pinned_to: dict[Member, list[_Waiting]] = {}
        self._next_read_at = 0.0

    def review(self) -> None:
        self._controller.synced.wait()
        while True:
            if has_news := self._pods.news.wait(_REVIEW_SECONDS):
                self._pods.news.clear()
            began = time.thread_time()
            machines_changed = self._index.refresh()
            if has_news or machines_changed or time.time() >= self._next_read_at:
                self._match(self._pods.current() or [], anew=machines_changed)
            self._wake()
            # A flood of pods is taken in batches, and gets a tenth of the time at most.
            time.sleep(min(9 * (time.thread_time() - began), _REVIEW_SECONDS))

    def _match(self, pods: list[_Waiting], *, anew: bool) -> None:
        pinned_to, now = defaultdict(list), time.time()
        longest_pause = max(_LONGEST_RECHECK_SECONDS, len(pods) / _RECHECKS_A_SECOND)
        for pod in pods:
            if now >= pod.read_volumes_at:
                # A new pod's volume claim may be bound at any moment. An old pod's seldom is.
                pod.read_volumes_at = now + min((now - pod.first_seen) / 2, longest_pause)
                self._read_volumes(pod)
            if anew or pod.candidates is None:
                pod.candidates = self._candidates(pod)
            for member in pod.candidates:
                pinned_to[member].append(pod)
        self._pinned_to, self._next_read_at = pinned_to, min((pod.read_volumes_at for pod in pods), default=math.inf)

    def _wake(self) -> None:
        groups = self._controller.groups
        for member, pods in self._pinned_to.items():
            for pod in pods:
                with self._controller.lock:
                    now = time.time()
                    if not groups.may_wake(member, now):
                        break
                    self._consider(pod, now)

    def _consider(self, pod: _Waiting, now: float) -> None:
        groups, candidates = self._controller.groups, pod.candidates or []
        if any(
            is_upcoming(one) or (is_serving(one) and now - one.record.handed_back_at < _SETTLE_SECONDS)
            for one in candidates
        ):
            return
        # A pod that did not start on its machine must not keep power-cycling it.
        pause = groups.fleet.config.timing.quarantine
        untried = [one for one in candidates if now - pod.woken.get(one.name, 0) > pause]
        claim = Claim("pinned-pod", Want.ON, f"the pod {pod.name} is pinned to it")
        if untried and (member := groups.wake_one(untried, claim, now)):
            pod.woken[member.name] = now

    def _candidates(self, pod: _Waiting) -> list[Member]:
        if bound_to := pod.spec.get("nodeName"):
            members = self._controller.groups.members
            allowed = frozenset([members[bound_to]] if bound_to in members else [])
        else:
            constraints = [*pod.volumes, *own_constraints(pod.spec)]
            found = [self._index.allowed_by(terms) for terms in constraints]
            # Storage drivers mark a volume's node with labels of their own.
            pinned = any(map(names_hosts, constraints)) or any(len(few) == 1 for few in found[: len(pod.volumes)])
            allowed = frozenset.intersection(*sorted(found, key=len)) if pinned else frozenset()
        wanted = requests(pod.spec)
        return [
            one
            for one in allowed
            if tolerates(pod.spec, taints_when_on(one)) and has_room(wanted, allocatable_when_on(one))
        ]

    def _read_volumes(self, pod: _Waiting) -> None:
        try:
            names = [] if "nodeName" in pod.spec else pod.claims
            claims = [self._cluster.get(CLAIM, name, pod.namespace) or {} for name in names]
            pod.volumes = [terms for claim in claims for terms in self._constraints_of(claim)]
        except MetalwakeError as error:
            _log.warning("Cannot tell where the pod %s may run: %s", pod.name, error)
            return
        pod.candidates = None
        # A bound claim keeps its volume, and a volume its nodes.
        if all(claim.get("status", {}).get("phase") == "Bound" for claim in claims):
            pod.read_volumes_at = math.inf

    def _constraints_of(self, claim: Object) -> list[Terms]:
        if volume_name := claim.get("spec", {}).get("volumeName"):
            volume = self._cluster.get(VOLUME, volume_name) or {}
            required = volume.get("spec", {}).get("nodeAffinity", {}).get("required")
            return [required["nodeSelectorTerms"]] if required else []
        return own_constraints({"nodeName": claim.get("metadata", {}).get("annotations", {}).get(_SELECTED_NODE)})
