"""The exporter as a process, through the real binding on the stand-in library."""

import json
import re
import shutil
import socket
import subprocess
import sys
import urllib.error
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest

from lab.stand_ins.nvml import scenario
from lab.stand_ins.nvml.scenario import GIB, MIB, consumer, data_centre, mig, processes, unified_memory, uuid
from tests.exporter_support import get

TEMPERATURE = "nvidia_gpu_temperature_celsius"
STATE = "nvidia_gpu_exporter_driver_state"


@pytest.fixture(params=["nvml", "nvidia-smi"])
def backend(request, nvml):
    return [f"--nvidia-smi-path={nvml.smi}"] if request.param == "nvidia-smi" else []


def test_the_charts_metrics_and_labels(nvml, exporter, backend, spawn, tmp_path):
    program = shutil.copy(shutil.which("sleep"), tmp_path / 'a") \\b\n')
    worker = spawn(program, "31337.5")
    nvml.set(0, processes=processes({worker.pid: 300 * MIB}))
    metrics = exporter(*backend).until()
    gpu = {"hostname": "node-a", "gpu_id": "0", "gpu_uuid": uuid(0), "gpu_name": "NVIDIA A100-SXM4-80GB"}
    expected = {
        "temperature_celsius": 41,
        "utilization_percent": 12,
        "memory_utilization_percent": 3,
        "memory_free_bytes": 78 * GIB - 512 * MIB,
        "memory_used_bytes": 2 * GIB,
        "memory_total_bytes": 80 * GIB,
        "process_count": 1,
        "power_watts": 71.5,
    }
    for name, value in expected.items():
        assert [(sample.labels, sample.value) for sample in metrics.series(f"nvidia_gpu_{name}")] == [(gpu, value)]
    (process,) = metrics.series("nvidia_gpu_process_memory_bytes")
    owner = {"pid": str(worker.pid), "user": tmp_path.owner(), "command": 'a") \\b?'}
    assert (process.labels, process.value) == ({**gpu, **owner}, 300 * MIB)
    assert "31337.5" not in metrics.text
    (system,) = metrics.series("nvidia_system_image_info")
    assert system.labels.keys() == {"hostname", "boot_image_version", "os_version", "kernel_version"}


def test_an_unreadable_value_is_absent_and_a_lost_gpu_hides_no_other(nvml, exporter, backend):
    nvml.play(consumer(0), mig(1), unified_memory(2), data_centre(3))
    running = exporter(*backend)
    running.until()
    nvml.set(3, error=scenario.GPU_IS_LOST)
    metrics = running.until("nvidia_gpu_up", [0], gpu_uuid=uuid(3))

    def gpus_with(name):
        return {sample.labels["gpu_id"] for sample in metrics.series(f"nvidia_gpu_{name}")}

    assert gpus_with("memory_total_bytes") == {"0"}
    assert gpus_with("fan_speed_percent") == {"0"}
    assert gpus_with("memory_temperature_celsius") - {"3"} == {"1"}
    assert gpus_with("utilization_percent") - {"3"} == {"0", "2"}
    assert running.until(TEMPERATURE, [41, 41, 41]).values("nvidia_gpu_up") == [1, 1, 1, 0]


def test_an_older_nvidia_smi_that_gives_up_on_a_lost_gpu_is_asked_for_each(nvml, exporter):
    busy = data_centre(2, processes=processes({1: MIB}))
    nvml.play(data_centre(0), data_centre(1, error=scenario.GPU_IS_LOST), busy, version="535.183.01")
    metrics = exporter(f"--nvidia-smi-path={nvml.smi}").until()
    assert {each.labels["gpu_id"]: each.value for each in metrics.series("nvidia_gpu_up")} == {"0": 1, "1": 0, "2": 1}
    assert metrics.values("nvidia_gpu_process_count") == [0, 1]


def test_a_hung_driver_is_reported_and_nothing_old_is_served(nvml, exporter, backend):
    running = exporter(*backend, "--timeout=1s")
    running.until()
    nvml.set_driver(hang=1)
    metrics = running.until(STATE, state="hung")
    assert metrics.values("nvidia_gpu_exporter_collection_success") == [0]
    assert metrics.values(TEMPERATURE) == []
    health = json.loads(get(f"http://{running.address}/health"))
    assert health["status"] == "ok"
    assert health["timestamp"]
    nvml.play(data_centre(temperature=55))
    running.until(TEMPERATURE, [55])


def test_a_driver_may_arrive_later_and_be_paused(nvml, exporter, backend, tmp_path):
    nvml.path.unlink()
    running = exporter(*backend)
    assert running.until(STATE, state="absent").values("nvidia_gpu_exporter_collection_age_seconds") == []
    nvml.play(data_centre())
    running.until()
    (tmp_path / "paused").touch()
    assert running.until(STATE, state="paused").values(TEMPERATURE) == []
    (tmp_path / "paused").unlink()
    running.until(TEMPERATURE, [41])


def test_xids_are_counted_across_a_crash_and_sigterm_closes_nvml(nvml, exporter, tmp_path):
    running = exporter()
    running.until()
    for code in (13, 13, 79):
        nvml.xid(0, code)
    running.until("nvidia_gpu_xid_errors_total", [2, 1])
    nvml.set_driver(crash=1)
    metrics = running.until(STATE, state="crashed")
    assert metrics.values("nvidia_gpu_xid_errors_total", xid="13", gpu_uuid=uuid(0)) == [2]
    nvml.play(data_centre(), shutdown_witness=tmp_path / "closed")
    running.until()
    running.process.terminate()
    assert running.process.wait(30) == 0
    assert (tmp_path / "closed").exists()


def test_losing_access_ends_the_process_so_that_a_new_container_starts(nvml, exporter):
    running = exporter()
    running.until()
    nvml.set_driver(error=scenario.NO_PERMISSION)
    assert running.process.wait(30) == 1
    assert "Only a new container" in running.log.read_text()


def test_it_listens_only_where_it_is_told_and_says_when_it_cannot(exporter):
    running = exporter()
    port = int(running.address.partition(":")[2])
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", port))
    with pytest.raises(urllib.error.HTTPError, match="404"):
        get(f"http://{running.address}/other")
    command = [Path(sys.executable).with_name("metalwake-exporter"), "--host=127.0.0.1", f"--port={port}"]
    second = subprocess.run(command, capture_output=True, text=True, check=False)
    assert second.returncode == 1
    assert (
        second.stderr == f"Cannot listen on 127.0.0.1 port {port}: Address already in use. Change --host or --port.\n"
    )


def test_pods_are_named_for_whole_shared_and_sliced_gpus(nvml, exporter, kubelet):
    nvml.play(data_centre(0), consumer(1), mig(2))
    # This takes the reply past gRPC's default limit.
    kubelet.give("crowd", "example.com/other", uuid(0), *["x" * 1000] * 5000)
    kubelet.give("whole", "nvidia.com/gpu", uuid(0))
    kubelet.give("twice", "nvidia.com/gpu.shared", f"{uuid(1)}::0", f"{uuid(1)}::1")
    kubelet.give("once", "nvidia.com/gpu.shared", f"{uuid(1)}::2")
    kubelet.give("slice", "nvidia.com/mig-3g.40gb", uuid(16, "MIG"))
    kubelet.give("stranger", "nvidia.com/gpu", uuid(9))
    running = exporter(kubelet.flag)
    metrics = running.until("nvidia_gpu_allocation", [1] * 4, namespace="team", container="main")
    held = {sample.labels["pod"]: sample.labels for sample in metrics.series("nvidia_gpu_allocation")}
    assert {pod: labels["gpu_id"] for pod, labels in held.items()} == {
        "whole": "0",
        "twice": "1",
        "once": "1",
        "slice": "2",
    }
    assert held["slice"]["mig_uuid"] == uuid(16, "MIG")

    kubelet.stop()
    metrics = running.until("nvidia_gpu_exporter_attribution_success", [0])
    assert (metrics.values("nvidia_gpu_allocation"), metrics.values(TEMPERATURE)) == ([], [41] * 3)
    kubelet.start()
    running.until("nvidia_gpu_allocation", [1] * 4)


def test_http_as_scrapers_probes_and_strays_speak_it(exporter):
    port = int(exporter().address.partition(":")[2])

    def statuses(sent):
        with socket.create_connection(("127.0.0.1", port), timeout=30) as client, client.makefile("rb") as replies:
            client.sendall(sent)
            return [int(status) for status in re.findall(rb"HTTP/1.1 (\d+)", replies.read())]

    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as kept_open:
        for method, has_body in (("HEAD", False), ("GET", True), ("GET", True)):
            kept_open.request(method, "/metrics?name=x")
            reply = kept_open.getresponse()
            assert (reply.status, reply.will_close, b"# TYPE" in reply.read()) == (200, False, has_body)
    health = b"GET /health HTTP/1.1\r\n"
    assert statuses(b"GET /health HTTP/1.0\n\n") == [200]
    assert statuses(health + b"\r\n" + health + b"Connection: Close\r\n\r\n") == [200, 200]
    assert statuses(health + b"Content-Length: 24\r\n\r\n" + health + b"\r\n") == [200]
    assert statuses(b"POST /metrics HTTP/1.1\r\n\r\n") == [501]
    assert statuses(b"SSH-2.0-client\r\n") == [400]
    assert statuses((health + b"Cookie: ").ljust(65536, b"x")) == [400]
