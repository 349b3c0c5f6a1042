"""The cluster and the provider as one loop sees them."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from ansible_collections.metalwake.k8s.plugins.module_utils import names
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import NODE, POD, Cluster, Object
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.nodes import condition, is_ready, taints
from ansible_collections.metalwake.k8s.services.autoscaler import cloud_provider_pb2 as wire
from lab.stand_ins.cluster_autoscaler.cloud import Cloud, on_the_wire
from lab.stand_ins.cluster_autoscaler.packing import Bin

KNOWN_GPUS = ("nvidia.com/gpu", "amd.com/gpu")


def name_of(node: Object) -> str:
    return str(node["metadata"]["name"])


def has_taint(node: Object, key: str) -> bool:
    return any(taint["key"] == key for taint in taints(node))


@dataclass
class Group:
    id: str
    min_size: int
    max_size: int
    target: int
    instances: list[wire.Instance]
    present: list[Object]
    """Its Nodes without the hard taint, Ready or not. No Node counts as young, so no fault hides behind that rule."""


class Snapshot:
    def __init__(self, cluster: Cluster, cloud: Cloud) -> None:
        cloud.call("Refresh")
        self.gpu_label: str = cloud.call("GPULabel").label
        # Pods first: one that is bound in between then looks pending beside a node that has room for it.
        pods = [pod for pod in cluster.list(POD) if pod["status"]["phase"] in ("Pending", "Running")]
        self.nodes = cluster.list(NODE)
        self.pending = [pod for pod in pods if condition(pod, "PodScheduled").get("reason") == "Unschedulable"]
        self.pods_on: dict[str, list[Object]] = defaultdict(list)
        for pod in pods:
            self.pods_on[pod["spec"].get("nodeName", "")].append(pod)
        self.present = [node for node in self.nodes if not has_taint(node, names.AUTOSCALER_HARD_TAINT)]
        self.owners = owners = {name_of(node): cloud.group_of(on_the_wire(node)) for node in self.nodes}
        self.groups = [
            Group(
                group.id,
                group.minSize,
                group.maxSize,
                cloud.call("NodeGroupTargetSize", id=group.id).targetSize,
                list(cloud.call("NodeGroupNodes", id=group.id).instances),
                [node for node in self.present if owners[name_of(node)] == group.id],
            )
            for group in cloud.call("NodeGroups").nodeGroups
        ]

    def is_gpu_node(self, node: Object) -> bool:
        return self.gpu_label in node["metadata"].get("labels", {})

    def lacks_its_gpu(self, node: Object) -> bool:
        allocatable = node["status"].get("allocatable", {})
        return self.is_gpu_node(node) and all(allocatable.get(gpu, "0") == "0" for gpu in KNOWN_GPUS)

    def is_ready(self, node: Object) -> bool:
        return is_ready(node) and not self.lacks_its_gpu(node)

    def bins(self, without: str = "") -> list[Bin]:
        usable = [node for node in self.present if self.is_ready(node) and not node["spec"].get("unschedulable")]
        return [Bin(node, self.pods_on[name_of(node)]) for node in usable if name_of(node) != without]

    def unregistered(self, group: Group) -> list[str]:
        registered = {node["spec"].get("providerID") for node in self.nodes}
        return [one.id for one in group.instances if one.id not in registered and not one.status.errorInfo.errorCode]
