"""The helper that asks the kubelet who holds each GPU, and leaves the answer in a file.

Only root may open the kubelet's socket. So this runs alone in its container, listens on nothing and loads no driver.
"""

from __future__ import annotations

import argparse
import logging
from pathlib import Path

import grpc

from ..rpc import unary_call
from ..stop_signal import StopSignal
from . import kubelet_pod_resources_pb2 as api
from .allocations import Allocation, write_allocations

_SERVICE = api.DESCRIPTOR.services_by_name["PodResourcesLister"]
_TIMEOUT = 10
_CHANNEL_OPTIONS = [
    # A crowded node's reply can pass gRPC's default of 4 MiB.
    ("grpc.max_receive_message_length", 64 * 2**20),
    # A kubelet that restarts replaces its socket, and gRPC would wait up to two minutes between tries.
    ("grpc.max_reconnect_backoff_ms", 2000),
    ("grpc.default_authority", "localhost"),
]

log = logging.getLogger(__name__)


def list_allocations(kubelet: grpc.Channel) -> set[Allocation]:
    ask = unary_call(kubelet, _SERVICE, "List")
    reply: api.ListPodResourcesResponse = ask(api.ListPodResourcesRequest(), timeout=_TIMEOUT)
    return {
        # The replicas of a shared GPU are UUID::0, UUID::1 and so on.
        Allocation(device_id.partition("::")[0], devices.resource_name, pod.namespace, pod.name, container.name)
        for pod in reply.pod_resources
        for container in pod.containers
        for devices in container.devices
        if devices.resource_name.startswith("nvidia.com/")
        for device_id in devices.device_ids
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--socket", type=Path, default=Path("/var/lib/kubelet/pod-resources/kubelet.sock"))
    parser.add_argument("--allocations-file", type=Path, required=True)
    parser.add_argument("--interval", type=float, default=15, help="seconds between questions")
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    stopping = StopSignal()
    kubelet = grpc.insecure_channel(f"unix:{options.socket}", _CHANNEL_OPTIONS)
    failing = False
    while not stopping.wait(0):
        try:
            write_allocations(options.allocations_file, list_allocations(kubelet), options.interval + _TIMEOUT)
            failing = False
        except grpc.RpcError as error:
            options.allocations_file.unlink(missing_ok=True)
            if not failing:
                cure = "If the kubelet runs, check gpu_exporter_pod_resources_dir."
                log.warning("The kubelet does not answer on %s: %s. %s", options.socket, error.details(), cure)
            failing = True
        stopping.wait(options.interval)
    options.allocations_file.unlink(missing_ok=True)


if __name__ == "__main__":
    main()
