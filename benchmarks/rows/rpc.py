"""The two RPCs that Cluster Autoscaler calls most, with 1,000 machines, beside an empty grpcio handler."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import grpc

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import NODE
from ansible_collections.metalwake.k8s.plugins.module_utils.names import AUTOSCALER_SOFT_TAINT
from ansible_collections.metalwake.k8s.services.autoscaler import cloud_provider_pb2 as wire
from ansible_collections.metalwake.k8s.services.autoscaler.provider import SERVICE
from ansible_collections.metalwake.k8s.services.rpc import unary_call
from benchmarks.figure import Figure
from benchmarks.loopback import bare_fleet
from benchmarks.probes import api_calls, mebibytes, medians
from lab.host import eventually
from lab.stand_ins.cluster_autoscaler.cloud import on_the_wire

MACHINES, CALLS = 1000, 3000


def _compare(name: str, request: object, *channels: grpc.Channel) -> Figure:
    calls = [unary_call(channel, SERVICE, name) for channel in channels]
    ours, empty = medians(CALLS, *(partial(call, request, timeout=30) for call in calls))
    return Figure(f"{name}, median / empty handler", ours * 1e3, "ms", empty * 1e3, max_ratio=2)


def measure() -> Iterator[Figure]:
    with bare_fleet(MACHINES, on=True) as (plane, rack, _wire):
        address = f"unix://{rack.folder}/empty"
        rack.spawn("empty", sys.executable, "-m", __name__, address)
        empty = grpc.insecure_channel(address)
        grpc.channel_ready_future(empty).result(60)
        node = on_the_wire(rack.cluster.request("GET", NODE.path(f"machine-{MACHINES - 1}")))
        assert (rack.call("NodeGroupForNode", node=node).nodeGroup.id, rack.target) == ("g", MACHINES)
        before = api_calls(plane)
        yield _compare("NodeGroupForNode", wire.NodeGroupForNodeRequest(node=node), rack.channel, empty)
        yield _compare("NodeGroupTargetSize", wire.NodeGroupTargetSizeRequest(id="g"), rack.channel, empty)
        yield Figure("API calls meanwhile", api_calls(plane) - before, "", at_most=0)
        # A service in use has the SSH library loaded. This taint makes it ask one machine for its holds.
        unneeded = {"spec": {"taints": [{"key": AUTOSCALER_SOFT_TAINT, "effect": "PreferNoSchedule"}]}}
        rack.cluster.patch(NODE, "machine-0", unneeded)
        eventually(lambda: "could not be checked" in rack.log("service"))
        peak = mebibytes(rack.service.pid, "status", "VmHWM")
        yield Figure(f"peak RSS with {MACHINES} machines", peak, "MiB", at_most=100)


def _serve_nothing(address: str) -> None:
    handler: grpc.RpcMethodHandler[bytes, bytes] = grpc.unary_unary_rpc_method_handler(lambda request, context: b"")
    handlers = grpc.method_handlers_generic_handler(SERVICE.full_name, dict.fromkeys(SERVICE.methods_by_name, handler))
    server = grpc.server(ThreadPoolExecutor(8), [handlers])
    server.add_insecure_port(address)
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    _serve_nothing(sys.argv[1])
