"""Growing groups, and giving up on instances that do not arrive."""

from __future__ import annotations

import argparse
import logging
import re
import time

import grpc
import yaml

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import CONFIG_MAP, Cluster, Object
from lab.stand_ins.cluster_autoscaler.cloud import Cloud, fake_node
from lab.stand_ins.cluster_autoscaler.packing import Bin, left_over, nodes_needed
from lab.stand_ins.cluster_autoscaler.snapshot import Group, Snapshot, name_of

_log = logging.getLogger(__name__)


class ScaleUp:
    def __init__(self, flags: argparse.Namespace, cluster: Cluster, cloud: Cloud) -> None:
        self.last_at = time.monotonic()
        self._flags = flags
        self._cluster = cluster
        self._cloud = cloud
        self._shunned_until: dict[str, float] = {}
        self._asked_at: dict[str, float] = {}
        self._unregistered_since: dict[str, float] = {}

    def give_up(self, seen: Snapshot) -> bool:
        """Whether the provider was told to drop something, which makes the snapshot stale."""
        now, patience = time.monotonic(), self._flags.max_node_provision_time
        missing = {instance for group in seen.groups for instance in seen.unregistered(group)}
        self._unregistered_since = {instance: self._unregistered_since.get(instance, now) for instance in missing}
        for group in seen.groups:
            upcoming = group.target - len(group.present)
            if upcoming <= 0:
                self._asked_at.pop(group.id, None)
            failed = [fake_node(one.id, "create-error") for one in group.instances if one.status.errorInfo.errorCode]
            overdue = [one for one in seen.unregistered(group) if now - self._unregistered_since[one] > patience]
            if dropped := failed or [fake_node(one, "unregistered") for one in overdue]:
                self._shun(group, "an instance failed or never registered")
                self._cloud.call("NodeGroupDeleteNodes", id=self._cloud.group_of(dropped[0]), nodes=dropped)
                return True
            if now - self._asked_at.get(group.id, now) > patience:
                self._shun(group, "the scale-up timed out")
                del self._asked_at[group.id]
                self._cloud.call("NodeGroupDecreaseTargetSize", id=group.id, delta=-upcoming)
                return True
        return False

    def run(self, seen: Snapshot) -> bool:
        # As from 1.35: GPUs that a Node does not show are counted from its group's template, or nothing is woken.
        for name in map(name_of, filter(seen.lacks_its_gpu, seen.nodes)):
            if not (seen.owners[name] and self._cloud.template(seen.owners[name])):
                _log.warning("Failed to scale up: %s has the GPU label, no GPU and no group", name)
                return False
        templates = {group.id: template for group in seen.groups if (template := self._cloud.template(group.id))}
        groups = [group for group in seen.groups if group.id in templates]
        open_groups = [group for group in groups if self._shunned_until.get(group.id, 0) <= time.monotonic()]
        # As from 1.36: it expects machines only from the groups that it has asked to grow.
        growing = [group for group in open_groups if group.id in self._asked_at]
        upcoming = [Bin(templates[g.id], made_up=True) for g in growing for _ in range(g.target - len(g.present))]
        pods = left_over(seen.pending, [*seen.bins(), *upcoming])
        options = [(g, nodes_needed(pods, templates[g.id], g.max_size - g.target)) for g in open_groups]
        if not any(count for _, count in options) and self._flags.enforce_node_group_min_size:
            options = [(group, group.min_size - group.target) for group in open_groups]
        options = [(group, count) for group, count in options if count > 0]
        if not options:
            return False
        priorities = self._priorities()
        group, count = max(options, key=lambda option: _priority(option[0].id, priorities))
        _log.info("Scale-up: setting group %s size to %d", group.id, group.target + count)
        try:
            self._cloud.call("NodeGroupIncreaseSize", id=group.id, delta=count)
        except grpc.RpcError as error:
            self._shun(group, str(error.details()))
            return False
        self.last_at = self._asked_at[group.id] = time.monotonic()
        return True

    def _shun(self, group: Group, why: str) -> None:
        _log.warning("Backing off from %s: %s", group.id, why)
        self._shunned_until[group.id] = time.monotonic() + self._flags.initial_node_group_backoff_duration

    def _priorities(self) -> Object:
        if "priority" not in self._flags.expander.split(","):
            return {}
        found = self._cluster.get(CONFIG_MAP, "cluster-autoscaler-priority-expander", self._flags.namespace)
        return dict(yaml.safe_load(found["data"]["priorities"])) if found else {}


def _priority(group: str, priorities: Object) -> float:
    matching = (int(rank) for rank, patterns in priorities.items() if any(re.search(one, group) for one in patterns))
    return max(matching, default=float("-inf"))
