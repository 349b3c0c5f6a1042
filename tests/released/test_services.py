"""The services open the files of the release, and the exporter serves its metrics."""

import json
import os
import re
from pathlib import Path

import pytest
import yaml

from tests.released import surface
from tests.released.adapter import POD_RESOURCES_HELPER, Kubelet, eventually, free_port, scenario
from tests.released.surface import DATA, PROGRAMS, broken, load

PROBLEM = "1"


@pytest.mark.parametrize("config", sorted((DATA / "configs").iterdir()), ids=lambda path: path.name)
def test_a_config_is_read_whole(config, tmp_path):
    """These name addresses that are not on loopback, so they are only ever checked."""
    text = config.read_text()
    for secret in re.findall(r'"?(?:\w+File|PLUG_TOKEN)"?: "?([\w.-]+)', text):
        (tmp_path / secret).write_text("00:00:00:00:00:01")
    said = surface.output_of(
        "metalwake-autoscaler", "--check-config", f"--config={config}", f"--secrets-dir={tmp_path}"
    )
    content = yaml.safe_load(text)
    groups = [group["id"] for group in content.get("nodeGroups") or [content["nodeGroup"]]]
    macs = re.findall(r"(?:[0-9a-f]{2}:){5}[0-9a-f]{2}", text)
    assert [
        word for word in (*groups, *(node["hostname"] for node in content["nodes"]), *macs) if word not in said
    ] == []


def exporter_metrics(nvml, start, folder):
    """With cards, processes, pods and events that bring out every metric."""
    retired = dict.fromkeys(("retired_pages_single_bit", "retired_pages_double_bit", "retired_pages_pending"), 0)
    busy = scenario.data_centre(0, processes=scenario.processes({os.getpid(): scenario.GIB}), **retired)
    nvml.play(busy, scenario.consumer(1), scenario.mig(2))
    kubelet, port = Kubelet(folder), free_port()
    kubelet.give("whole", "nvidia.com/gpu", scenario.uuid(0))
    kubelet.give("part", "nvidia.com/mig-3g.40gb", scenario.uuid(16, "MIG"))
    kubelet.start()

    def complete():
        found = surface.metrics(surface.scrape(port))
        if "nvidia_gpu_up" in found:
            nvml.xid(0, 13)
        return {"nvidia_gpu_up", "nvidia_gpu_allocation", "nvidia_gpu_xid_errors_total"} <= found.keys() and found

    try:
        start(*POD_RESOURCES_HELPER, f"--socket={kubelet.socket}", kubelet.flag, "--interval=0.1")
        flags = ["--host=127.0.0.1", f"--port={port}", "--interval=100ms", f"--pause-file={folder}/paused"]
        start(PROGRAMS / "metalwake-exporter", *flags, "--later-names", kubelet.flag)
        return eventually(complete, what="the metrics of a GPU, its holder and an XID")
    finally:
        kubelet.stop()


def test_the_exporters_metrics(nvml, start, tmp_path_factory):
    # A socket's path must be short.
    present = exporter_metrics(nvml, start, tmp_path_factory.mktemp("k"))
    assert broken(load("surface/exporter-metrics"), present) == []


class HealthDaemon:
    """On the NVML stand-in, with a pipe for a kernel log."""

    def __init__(self, folder, start):
        self.folder, self._start = folder, start
        os.mkfifo(folder / "kmsg")
        self.kernel_log = os.open(folder / "kmsg", os.O_RDWR)

    def start(self, expectations):
        (self.folder / "expected").write_text(expectations)
        files = {"verdict-dir": ".", "kernel-log": "kmsg", "pause-file": "paused", "expectations": "expected"}
        flags = [f"--{flag}={self.folder / name}" for flag, name in files.items()]
        self._start(PROGRAMS / "metalwake-gpu-health", *flags, "--interval=0.1")

    def problem(self, condition):
        """The message with which it reports this condition, if it does."""
        file = self.folder / condition
        _format, state, _expiry, message = file.read_text().split(" ", 3) if file.exists() else [""] * 4
        return message if state == PROBLEM else ""

    def wait_for(self, condition, words):
        return eventually(lambda: words in self.problem(condition), what=f"{condition} to say {words!r}")


@pytest.fixture
def daemon(nvml, start, tmp_path):
    (tmp_path / "daemon").mkdir()
    daemon = HealthDaemon(tmp_path / "daemon", start)
    yield daemon
    os.close(daemon.kernel_log)


def expectations(node):
    objects = load("installation")["objects"]
    return next(obj for obj in objects if obj["metadata"]["name"].endswith("-expectations"))["data"][node]


def test_a_latched_fault_stands_and_a_cleared_one_stays_away(daemon):
    latches = load("latches") | {"boot_id": Path("/proc/sys/kernel/random/boot_id").read_text().strip()}
    (daemon.folder / "latches.json").write_text(json.dumps(latches))
    # The operator had cleared the first. The second is new, and shows that the log has been read.
    os.write(daemon.kernel_log, b"4,9,1,-;NVRM: Xid (PCI:0000:01:00): 54, no power cable\n")
    os.write(daemon.kernel_log, b"4,10,2,-;NVRM: Xid (PCI:0000:01:00): 79, GPU has fallen off the bus.\n")
    daemon.start(expectations("gpu1"))
    daemon.wait_for("GPUUnavailable", "XID 79")
    daemon.wait_for("GPUHardwareFault", "XID 64")
    daemon.wait_for("GPUResetRequired", "XID 119")
    assert "XID 54" not in daemon.problem("GPUHardwareFault")


def test_the_expected_number_of_gpus_is_read(daemon):
    daemon.start(expectations("gpu2"))
    assert daemon.wait_for("GPUUnavailable", "of 2")


def test_the_expected_number_of_nvlinks_is_read(daemon, nvml):
    nvml.set(0, nvlinks="10")
    daemon.start(expectations("gpu1"))
    assert daemon.wait_for("GPUDegraded", "NVLink")
