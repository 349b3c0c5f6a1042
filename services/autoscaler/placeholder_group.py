"""A group for the Nodes that would otherwise stop Cluster Autoscaler from waking anything.

From 1.35 it counts the GPUs of every Node that has the GPU label. Where a Node shows none it asks the template of the
Node's group, and if there is no group it gives up on the scale-up. This group is never listed, so it is never resized.
"""

from __future__ import annotations

from ...plugins.module_utils.engine.node import NodeView
from ...plugins.module_utils.names import GPU_FAULT_TAINT
from .cloud_provider_pb2 import Node
from .fleet import Fleet

GROUP_ID = "metalwake.io/without-gpu"
TEMPLATE = Node(
    metadata=Node.Metadata(name="without-gpu-template"),
    status=Node.Status(capacity={"nvidia.com/gpu": Node.Quantity(text="0")}),
).SerializeToString()

_COUNTED_GPUS = frozenset(
    ("nvidia.com/gpu", "amd.com/gpu", "gpu.intel.com/xe", "habana.ai/gaudi", "microsoft.com/directx")
)


def belongs(fleet: Fleet, name: str) -> bool:
    """For a Node that has the GPU label, and is in no other group."""
    member = fleet.members.get(name)
    if member is None:
        return _COUNTED_GPUS.isdisjoint(fleet.devices_of_other_nodes.get(name, ()))
    return _COUNTED_GPUS.isdisjoint(member.node.working_devices) and not _only_the_taint_keeps_pods_away(member.node)


def _only_the_taint_keeps_pods_away(node: NodeView) -> bool:
    """A starting Cluster Autoscaler strips its taint from the Nodes of every group, and this machine may be off."""
    closed = node.marks.cordoned or any(taint["key"] == GPU_FAULT_TAINT for taint in node.taints)
    return node.ready and node.marks.hard_taint and not closed
