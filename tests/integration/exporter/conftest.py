import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import grpc
import pytest

from ansible_collections.metalwake.k8s.services.exporter import kubelet_pod_resources_pb2 as api
from ansible_collections.metalwake.k8s.services.rpc import add_service
from tests.exporter_support import Metrics, get
from tests.nvml_support import nvml, nvml_build  # noqa: F401
from tests.support import eventually


@pytest.fixture
def spawn():
    """Starts a process that ends with the test."""
    with ExitStack() as stack:

        def start(*command, **options):
            process = stack.enter_context(subprocess.Popen([*map(str, command)], **options))
            stack.callback(process.terminate)
            return process

        yield start


def _module(name):
    return sys.executable, "-m", f"ansible_collections.metalwake.k8s.services.exporter.{name}"


class Exporter:
    def __init__(self, process, log):
        self.process, self.log = process, log
        self.address = "127.0.0.1:" + eventually(lambda: re.search(r"port (\d+)", log.read_text()), interval=0.02)[1]

    def scrape(self):
        return Metrics(get(f"http://{self.address}/metrics"))

    def until(self, name="nvidia_gpu_exporter_collection_success", values=(1,), **labels):
        """The first scrape in which the series of this name and labels have these values."""

        def probe():
            metrics = self.scrape()
            return metrics.values(name, **labels) == list(values) and metrics

        return eventually(probe, interval=0.02)


@pytest.fixture
def exporter(nvml, spawn, tmp_path):  # noqa: F811
    def start(*flags, hostname="node-a", **environment):
        log = tmp_path / f"{hostname}.log"
        usual = ["--host=127.0.0.1", "--port=0", "--interval=100ms", "--timeout=30", f"--pause-file={tmp_path}/paused"]
        with log.open("w") as output:
            env = {**os.environ, "NODE_NAME": hostname, **environment}
            return Exporter(spawn(*_module("main"), *usual, *flags, stderr=output, env=env), log)

    return start


class Kubelet:
    """Stands in for the kubelet's PodResources service."""

    def __init__(self, directory):
        self.socket = directory / "kubelet.sock"
        self.flag = f"--allocations-file={directory}/allocations.json"
        self.reply = api.ListPodResourcesResponse()

    def start(self):
        self._server = grpc.server(ThreadPoolExecutor(1))
        add_service(self._server, api.DESCRIPTOR.services_by_name["PodResourcesLister"], self)
        self._server.add_insecure_port(f"unix:{self.socket}")
        self._server.start()

    def stop(self):
        self._server.stop(0).wait()

    def give(self, pod, resource, *device_ids):
        container = {"name": "main", "devices": [{"resource_name": resource, "device_ids": device_ids}]}
        pods = [*self.reply.pod_resources, {"name": pod, "namespace": "team", "containers": [container]}]
        self.reply = api.ListPodResourcesResponse(pod_resources=pods)

    def list(self, request, context):
        return self.reply


@pytest.fixture
def kubelet(spawn, tmp_path_factory):
    """A kubelet with the real helper asking it."""
    kubelet = Kubelet(tmp_path_factory.mktemp("kubelet"))
    kubelet.start()
    spawn(*_module("pod_resources"), f"--socket={kubelet.socket}", kubelet.flag, "--interval=0.1")
    yield kubelet
    kubelet.stop()
