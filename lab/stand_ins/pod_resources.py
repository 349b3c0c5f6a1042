"""Stands in for the kubelet's PodResources service."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

from ansible_collections.metalwake.k8s.services.rpc import add_service
from lab.stand_ins import kubelet_pod_resources_pb2 as api


class Kubelet:
    _server: grpc.Server

    def __init__(self, directory: Path) -> None:
        self.socket = directory / "kubelet.sock"
        self.flag = f"--allocations-file={directory}/allocations.json"
        self.reply = api.ListPodResourcesResponse()

    def start(self) -> None:
        self._server = grpc.server(ThreadPoolExecutor(1))
        add_service(self._server, api.DESCRIPTOR.services_by_name["PodResourcesLister"], self)
        self._server.add_insecure_port(f"unix:{self.socket}")
        self._server.start()

    def stop(self) -> None:
        self._server.stop(0).wait()

    def give(self, pod: str, resource: str, *device_ids: str) -> None:
        container = {"name": "main", "devices": [{"resource_name": resource, "device_ids": device_ids}]}
        added = {"name": pod, "namespace": "team", "containers": [container]}
        self.reply = api.ListPodResourcesResponse(pod_resources=[*self.reply.pod_resources, added])

    def list(self, request: api.ListPodResourcesRequest, context: grpc.ServicerContext) -> api.ListPodResourcesResponse:
        return self.reply
