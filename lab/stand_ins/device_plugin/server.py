"""The kubelet's side of every device plugin stand-in: register, advertise, allocate."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

import grpc

from ansible_collections.metalwake.k8s.services.rpc import add_service, unary_call
from lab.stand_ins.device_plugin import device_plugin_pb2 as wire

PLUGIN_DIRECTORY = Path("/var/lib/kubelet/device-plugins")

_SERVICES = wire.DESCRIPTOR.services_by_name


@dataclass(frozen=True)
class Resource:
    name: str
    devices: Mapping[str, Sequence[str]]
    """The device files that come with each device ID."""
    id_variable: str = ""
    """The environment variable that tells a container its IDs, less any `::replica`."""
    unhealthy: set[str] = field(default_factory=set)
    """The IDs that the plugin has withdrawn. They stay listed."""


class _Plugin:
    def __init__(self, resource: Resource) -> None:
        self._resource = resource

    def get_device_plugin_options(self, request: wire.Empty, context: grpc.ServicerContext) -> wire.Empty:
        return wire.Empty()

    def list_and_watch(self, request: wire.Empty, context: grpc.ServicerContext) -> Iterator[wire.ListAndWatchResponse]:
        closed = threading.Event()
        context.add_callback(closed.set)
        told = None
        while not closed.is_set():
            if (unhealthy := set(self._resource.unhealthy)) != told:
                told = unhealthy
                health = {id_: "Unhealthy" if id_ in unhealthy else "Healthy" for id_ in self._resource.devices}
                yield wire.ListAndWatchResponse(devices=[wire.Device(id=id_, health=health[id_]) for id_ in health])
            closed.wait(0.25)

    def allocate(self, request: wire.AllocateRequest, context: grpc.ServicerContext) -> wire.AllocateResponse:
        response = wire.AllocateResponse()
        for container in request.container_requests:
            granted = response.container_responses.add()
            for path in sorted({path for id_ in container.device_ids for path in self._resource.devices[id_]}):
                granted.devices.add(container_path=path, host_path=path, permissions="mrw")
            if self._resource.id_variable:
                ids = {id_.partition("::")[0] for id_ in container.device_ids}
                granted.envs[self._resource.id_variable] = ",".join(sorted(ids))
        return response


def serve(resources: Sequence[Resource], directory: Path = PLUGIN_DIRECTORY) -> NoReturn:
    # As PID 1 of its container it would ignore the signal, and an orderly exit would wait for the kubelet's stream.
    signal.signal(signal.SIGTERM, lambda number, frame: os._exit(0))
    servers: dict[str, grpc.Server] = {}
    while True:
        for resource in resources:
            socket = directory / f"stand-in-{resource.name.replace('/', '-')}.sock"
            # A kubelet that starts removes every socket, which is how it asks plugins to register again.
            if resource.name not in servers or not socket.exists():
                if resource.name in servers:
                    servers[resource.name].stop(0).wait()
                servers[resource.name] = _register(resource, socket)
        time.sleep(1)


def _register(resource: Resource, socket: Path) -> grpc.Server:
    server = grpc.server(ThreadPoolExecutor(4))
    add_service(server, _SERVICES["DevicePlugin"], _Plugin(resource))
    server.add_insecure_port(f"unix://{socket}")
    server.start()
    request = wire.RegisterRequest(version="v1beta1", endpoint=socket.name, resource_name=resource.name)
    kubelet = f"unix://{socket.with_name('kubelet.sock')}"
    with grpc.insecure_channel(kubelet, [("grpc.default_authority", "localhost")]) as channel:
        unary_call(channel, _SERVICES["Registration"], "Register")(request, timeout=30, wait_for_ready=True)
    print(f"Stand-in: advertising {len(resource.devices)} of {resource.name}")
    return server
