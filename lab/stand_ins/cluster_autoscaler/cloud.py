"""The client side of the externalgrpc protocol."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import grpc
import yaml
from google.protobuf.message_factory import GetMessageClass

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import Object
from ansible_collections.metalwake.k8s.services import rpc
from ansible_collections.metalwake.k8s.services.autoscaler import cloud_provider_pb2 as wire
from lab.stand_ins.cluster_autoscaler.flags import duration

_SERVICE = wire.DESCRIPTOR.services_by_name["CloudProvider"]


class Cloud:
    def __init__(self, channel: grpc.Channel, timeout: float = 5) -> None:
        self._channel = channel
        self._timeout = timeout

    @classmethod
    def from_config(cls, path: Path) -> Cloud:
        config = yaml.safe_load(path.read_bytes())
        options = [("grpc.enable_http_proxy", 0), ("grpc.max_reconnect_backoff_ms", 1000)]
        if config.get("cert"):
            files = [Path(config[key]).read_bytes() for key in ("cacert", "key", "cert")]
            channel = grpc.secure_channel(config["address"], grpc.ssl_channel_credentials(*files), options)
        else:
            channel = grpc.insecure_channel(config["address"], options)
        return cls(channel, duration(config.get("grpc_timeout", "5s")))

    def call(self, method: str, **fields: object) -> Any:
        request = GetMessageClass(_SERVICE.methods_by_name[method].input_type)(**fields)
        return rpc.unary_call(self._channel, _SERVICE, method)(request, timeout=self._timeout)

    def group_of(self, node: wire.ExternalGrpcNode) -> str:
        return str(self.call("NodeGroupForNode", node=node).nodeGroup.id)

    def template(self, group: str) -> Object | None:
        try:
            node = wire.Node.FromString(self.call("NodeGroupTemplateNodeInfo", id=group).nodeBytes)
        except grpc.RpcError as error:
            if error.code() is grpc.StatusCode.UNIMPLEMENTED:
                return None
            raise
        taints = [{"key": one.key, "value": one.value, "effect": one.effect} for one in node.spec.taints]
        return {
            "metadata": {"name": node.metadata.name, "labels": dict(node.metadata.labels)},
            "spec": {"taints": taints},
            "status": {"allocatable": {name: amount.text for name, amount in node.status.allocatable.items()}},
        }

    def unneeded_seconds(self, group: str, default: float) -> float:
        defaults = {"scaleDownUnneededDuration": {"seconds": int(default)}}
        answer = self.call("NodeGroupGetOptions", id=group, defaults=defaults)
        if not answer.HasField("nodeGroupAutoscalingOptions"):
            return default
        return float(answer.nodeGroupAutoscalingOptions.scaleDownUnneededDuration.ToNanoseconds() / 1e9)


def on_the_wire(node: Object) -> wire.ExternalGrpcNode:
    metadata = node["metadata"]
    return wire.ExternalGrpcNode(
        providerID=node["spec"].get("providerID"),
        name=metadata["name"],
        labels=metadata.get("labels"),
        annotations=metadata.get("annotations"),
    )


def fake_node(instance_id: str, reason: str) -> wire.ExternalGrpcNode:
    annotations = {"k8s.io/cluster-autoscaler/fake-node-reason": reason}
    return wire.ExternalGrpcNode(providerID=instance_id, name=instance_id, annotations=annotations)
