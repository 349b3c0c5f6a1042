"""What a machine will look like once it has booted, which is how Cluster Autoscaler grows a group from zero."""

from __future__ import annotations

from collections.abc import Sequence

from ...plugins.module_utils.cluster.placement import HOSTNAME_LABEL
from ...plugins.module_utils.engine.node import Taint
from .cloud_provider_pb2 import Node
from .fleet import Member


def labels_when_on(member: Member) -> dict[str, str]:
    usual = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64", HOSTNAME_LABEL: member.name}
    return {**usual, **member.config.labels, **member.node.labels}


def taints_when_on(member: Member) -> Sequence[Taint]:
    return sorted({*member.config.taints, *member.node.lasting_taints})


def allocatable_when_on(member: Member) -> dict[str, str]:
    """The Node's own figures are used, except for a device whose plugin was not running when it last reported."""
    configured = member.config.allocatable
    absent = {name: configured[name] for name in member.promised_devices - member.node.devices}
    return {**configured, **member.node.allocatable, **absent}


def template_of(member: Member) -> bytes:
    resources = {name: Node.Quantity(text=amount) for name, amount in allocatable_when_on(member).items()}
    taints = [Node.Taint(key=taint.key, value=taint.value, effect=taint.effect) for taint in taints_when_on(member)]
    ready = Node.Condition(type="Ready", status="True")
    return Node(
        metadata=Node.Metadata(name=f"{member.name}-template", labels=labels_when_on(member)),
        spec=Node.Spec(taints=taints),
        status=Node.Status(capacity=resources, allocatable=resources, conditions=[ready]),
    ).SerializeToString()
