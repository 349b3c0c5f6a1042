"""NVIDIA's plugin, as its stand-in, runs with the role's environment and withdraws a GPU when the daemon says so."""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from types import SimpleNamespace

import grpc
import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.gpu_health.xids import XidClass, classify
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.registry import COMPONENTS
from ansible_collections.metalwake.k8s.plugins.plugin_utils.read_settings import read_settings
from ansible_collections.metalwake.k8s.services.rpc import add_service
from lab.host import CHECKOUT
from lab.samples import make_gpu
from lab.stand_ins.device_plugin import device_plugin_pb2 as wire
from lab.stand_ins.nvidia_device_plugin import is_ignored
from lab.stand_ins.nvml import scenario
from tests.support import make_machine, make_site

OVERRIDES = {13: "reset", "43": "other", 79: "informational", 200: "application", 0: "application"}


def role_environment(overrides):
    site = make_site([make_machine("a", gpus=[make_gpu()], labels={"metalwake.io/nvidia-gpu": "true"})])
    component = COMPONENTS["nvidia_gpu_plugin"]
    plan = component.plan(site, read_settings(component.settings, {"gpu_health_xid_classes": overrides}.get))
    [container] = plan.objects[-1]["spec"]["template"]["spec"]["containers"]
    return {entry["name"]: entry["value"] for entry in container["env"] if entry["name"].startswith("DP_")}


@pytest.mark.parametrize("overrides", [{}, OVERRIDES])
def test_the_plugin_and_the_daemon_agree_on_every_xid(overrides):
    environment, classes = role_environment(overrides), {int(code): XidClass(name) for code, name in overrides.items()}
    harmless = (XidClass.APPLICATION, XidClass.INFORMATIONAL)
    codes = range(1, 256)
    assert [code for code in codes if is_ignored(code, environment)] == [
        code for code in codes if classify(code, "", classes) in harmless
    ]


@pytest.fixture
def kubelet():
    registered = SimpleQueue()
    server = grpc.server(ThreadPoolExecutor(1))
    registration = SimpleNamespace(register=lambda request, context: registered.put(request.endpoint) or wire.Empty())
    add_service(server, wire.DESCRIPTOR.services_by_name["Registration"], registration)
    # A socket's path must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        server.add_insecure_port(f"unix:{folder}/kubelet.sock")
        server.start()
        yield Path(folder), registered
        server.stop(0).wait()


@pytest.mark.parametrize(("told", "withdrawn"), [(True, {6, 7}), (False, {0, 1, 2, 3, 4, 5, 7})])
def test_which_gpus_are_withdrawn(nvml, kubelet, told, withdrawn):
    folder, registered = kubelet
    codes = (8, 32, 63, 69, 92, 94, 109, 79)
    nvml.play(*(scenario.data_centre(index) for index in range(len(codes))))
    command = [sys.executable, "-m", "lab.stand_ins.nvidia_device_plugin", f"--kubelet-socket={folder}/kubelet.sock"]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **(role_environment({}) if told else {})}
    with subprocess.Popen(command, cwd=CHECKOUT, env=environment) as plugin:
        try:
            with grpc.insecure_channel(f"unix:{folder}/{registered.get(timeout=60)}") as channel:
                watch = channel.unary_stream("/v1beta1.DevicePlugin/ListAndWatch")(b"", timeout=60)
                for index, code in enumerate(codes):
                    nvml.xid(index, code)
                lists = (wire.ListAndWatchResponse.FromString(message).devices for message in watch)
                devices = next(devices for devices in lists if devices[-1].health == "Unhealthy")
        finally:
            plugin.kill()
    assert {index for index, device in enumerate(devices) if device.health == "Unhealthy"} == withdrawn
