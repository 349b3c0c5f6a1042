"""Soft taint, hard taint, eviction, DeleteNodes. Like the real program, it never cleans a Node that it deleted."""

from __future__ import annotations

import argparse
import logging
import time
from threading import Thread

import grpc

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import NODE, ApiError, Cluster, Object
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.drain import evict
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.holds import (
    controller_kind,
    is_work,
    undrained_pods,
)
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.nodes import taints
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.plugins.module_utils.names import AUTOSCALER_HARD_TAINT, AUTOSCALER_SOFT_TAINT
from ansible_collections.metalwake.k8s.plugins.module_utils.polling import wait_out
from lab.stand_ins.cluster_autoscaler.cloud import Cloud, on_the_wire
from lab.stand_ins.cluster_autoscaler.packing import Bin, left_over
from lab.stand_ins.cluster_autoscaler.snapshot import KNOWN_GPUS, Snapshot, has_taint, name_of

_log = logging.getLogger(__name__)
_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
_EFFECTS = {AUTOSCALER_HARD_TAINT: "NoSchedule", AUTOSCALER_SOFT_TAINT: "PreferNoSchedule"}


class ScaleDown:
    def __init__(self, flags: argparse.Namespace, cluster: Cluster, cloud: Cloud) -> None:
        self._flags = flags
        self._cluster = cluster
        self._cloud = cloud
        self._unneeded_since: dict[str, float] = {}
        self._paused_until = 0.0

    def strip_taints(self) -> None:
        for node in self._cluster.list(NODE):
            if has_taint(node, AUTOSCALER_HARD_TAINT) and self._cloud.group_of(on_the_wire(node)):
                self._set_taint(name_of(node), AUTOSCALER_HARD_TAINT, present=False)

    def run(self, seen: Snapshot, last_scale_up: float) -> None:
        now, flags = time.monotonic(), self._flags
        cooling = now < max(last_scale_up + flags.scale_down_delay_after_add, self._paused_until)
        before, self._unneeded_since = self._unneeded_since, {}
        for group in seen.groups:
            spare = len(group.present) - group.min_size
            patience = self._cloud.unneeded_seconds(group.id, flags.scale_down_unneeded_time)
            for node in group.present:
                name, unneeded = name_of(node), spare > 0 and self._is_unneeded(node, seen)
                if unneeded:
                    self._unneeded_since[name] = before.get(name, now)
                if cooling:
                    continue
                if unneeded and now - self._unneeded_since[name] > patience:
                    self._set_taint(name, AUTOSCALER_HARD_TAINT, present=True)
                    Thread(target=self._remove, args=(group.id, node), daemon=True).start()
                    # One a loop, so that two nodes never count on each other's room.
                    self._unneeded_since = {**before, **self._unneeded_since}
                    return
                if unneeded != has_taint(node, AUTOSCALER_SOFT_TAINT):
                    self._set_taint(name, AUTOSCALER_SOFT_TAINT, present=unneeded)

    def _is_unneeded(self, node: Object, seen: Snapshot) -> bool:
        flags, name = self._flags, name_of(node)
        if node["metadata"].get("annotations", {}).get(_DISABLED) == "true" or not seen.is_ready(node):
            return False
        work = [pod for pod in seen.pods_on[name] if is_work(pod)]
        here = Bin(node, work if flags.ignore_daemonsets_utilization else seen.pods_on[name])
        if seen.is_gpu_node(node):
            busy = here.utilization(KNOWN_GPUS) >= flags.scale_down_gpu_utilization_threshold
        else:
            busy = here.utilization(("cpu", "memory")) >= flags.scale_down_utilization_threshold
        awaited = len(left_over(seen.pending, [here])) < len(seen.pending)
        return not busy and not awaited and all(map(self._may_evict, work)) and not left_over(work, seen.bins(name))

    def _may_evict(self, pod: Object) -> bool:
        local = any({"emptyDir", "hostPath"} & volume.keys() for volume in pod["spec"].get("volumes", []))
        return not (
            controller_kind(pod) is None
            or (local and self._flags.skip_nodes_with_local_storage)
            or (pod["metadata"]["namespace"] == "kube-system" and self._flags.skip_nodes_with_system_pods)
        )

    def _remove(self, group: str, node: Object) -> None:
        name = name_of(node)
        _log.info("Scale-down: removing node %s", name)
        time.sleep(self._flags.node_delete_delay_after_taint)
        try:
            if wait_out(lambda: self._evict_all(name), self._flags.max_graceful_termination_sec, interval=1):
                raise MetalwakeError("pods remain")
            self._cloud.call("NodeGroupDeleteNodes", id=group, nodes=[on_the_wire(node)])
        except (grpc.RpcError, MetalwakeError) as error:
            _log.warning("Scale-down of %s failed: %s", name, error)
            self._paused_until = time.monotonic() + self._flags.scale_down_delay_after_failure
            self._set_taint(name, AUTOSCALER_HARD_TAINT, present=False)

    def _evict_all(self, name: str) -> int:
        """Returns how many pods there still were."""
        return len([evict(self._cluster, pod) for pod in undrained_pods(self._cluster, name)])

    def _set_taint(self, name: str, key: str, *, present: bool) -> None:
        """With a PUT, as the real program's RBAC has `update` and no `patch`."""
        while True:
            node = self._cluster.request("GET", NODE.path(name))
            added = [{"key": key, "value": str(int(time.time())), "effect": _EFFECTS[key]}] if present else []
            node["spec"]["taints"] = [*(taint for taint in taints(node) if taint["key"] != key), *added]
            if key == AUTOSCALER_HARD_TAINT and self._flags.cordon_node_before_terminating:
                node["spec"]["unschedulable"] = present
            try:
                self._cluster.request("PUT", NODE.path(name), body=node)
                return
            except ApiError as error:
                if error.status != 409:
                    raise
