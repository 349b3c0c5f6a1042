"""The exporter and its helper as processes, on stand-in files for Intel and AMD GPUs."""

import shutil
import tempfile
from pathlib import Path

import pytest

from lab.stand_ins.drm import ARC_XE, GIB, INTEL_INTEGRATED, RADEON
from lab.stand_ins.nvml.scenario import MIB, processes, uuid
from tests.integration.exporter.conftest import service_command

UP = "metalwake_gpu_up"
POD_MEMORY = "metalwake_gpu_pod_memory_bytes"


def by(label, samples):
    return {sample.labels[label]: sample.value for sample in samples}


def test_three_vendors_share_one_family_and_a_hung_driver_takes_only_its_own(host, nvml, exporter, kubelet):
    host.plug(ARC_XE)
    radeon = host.plug(RADEON)
    host.start(7, "trainer")
    nvml.set(0, processes=processes({7: 300 * MIB}))
    kubelet.give("trainer", "nvidia.com/gpu", uuid(0))
    kubelet.give("jellyfin", "gpu.intel.com/xe", "card0-3", "card0-4")
    kubelet.give("watcher", "gpu.intel.com/xe_monitoring", "card0")
    kubelet.give("ollama", "amd.com/gpu", radeon.address)
    running = exporter(f"--root={host.root}", kubelet.flag, "--timeout=1s")
    metrics = running.until("metalwake_gpu_allocation", [1, 1, 1])
    held = {one.labels["pod"]: one.labels["vendor"] for one in metrics.series("metalwake_gpu_allocation")}
    assert held == {"trainer": "nvidia", "jellyfin": "intel", "ollama": "amd"}
    temperatures = metrics.series("metalwake_gpu_temperature_celsius", sensor="gpu")
    assert by("vendor", temperatures) == {"nvidia": 41, "intel": 55, "amd": 52}
    assert by("pod", metrics.series(POD_MEMORY)) == {"trainer": 300 * MIB}
    assert (metrics.values("nvidia_gpu_up"), metrics.values("nvidia_gpu_allocation")) == ([1], [1])
    nvml.set_driver(hang=1)
    running.until("metalwake_gpu_exporter_driver_state", backend="nvidia", state="hung")
    assert by("vendor", running.until(UP, [1, 1]).series(UP)) == {"intel": 1, "amd": 1}


def test_a_machine_without_nvidia_loads_nothing_of_nvidias(host, exporter):
    card = host.plug(RADEON)
    running = exporter(f"--root={host.root}", LD_LIBRARY_PATH="")
    assert "nvidia" not in running.until(UP).text
    assert Path(f"/proc/{running.process.pid}/task/{running.process.pid}/children").read_text() == ""
    card.unplug()
    assert running.until(UP, [0]).values("metalwake_gpu_info", state="missing") == [1]


@pytest.fixture
def socket_flag():
    """In a short path, as a Unix socket needs."""
    folder = tempfile.mkdtemp()
    yield f"--fdinfo-socket={folder}/fdinfo.sock"
    shutil.rmtree(folder)


def test_pods_are_named_and_summed_for_as_long_as_the_helper_runs(host, exporter, spawn, socket_flag):
    card = host.plug(INTEL_INTEGRATED)
    for pid, pod, mebibytes in ((7, "jellyfin", 1), (8, "jellyfin", 2), (9, "", 4)):
        host.start(pid, pod, command='a"b').use(card, pid, f"resident-system0: {mebibytes} MiB", "engine-video: 0 ns")
    running = exporter(f"--root={host.root}", "--vendors=intel", socket_flag, "--max-processes=2")
    assert running.until(UP).values("metalwake_gpu_utilization_percent") == []

    helper = spawn(*service_command("pod_resources"), f"--root={host.root}", socket_flag)
    running.until("metalwake_gpu_utilization_percent", [0])
    metrics = running.until(POD_MEMORY, [3 * MIB], namespace="team", pod="jellyfin", container="main", region="system")
    largest = metrics.series("metalwake_gpu_process_memory_bytes", command='a"b')
    assert [(one.labels["pid"], one.labels["pod"]) for one in largest] == [("9", ""), ("8", "jellyfin")]
    assert metrics.values("metalwake_gpu_processes") + metrics.values("metalwake_gpu_exporter_omitted_processes") == [
        3,
        1,
    ]

    helper.terminate()
    metrics = running.until("metalwake_gpu_utilization_percent", [])
    assert (metrics.values(POD_MEMORY), metrics.values("metalwake_gpu_clock_hertz")) == ([], [1.45e9])


def test_a_partition_of_an_amd_card_belongs_to_that_card(host, exporter, kubelet):
    host.plug(RADEON)
    card = host.plug(RADEON)
    (host.root / "sys/devices/platform/amdgpu_xcp_9/drm/renderD140").mkdir(parents=True)
    node = host.root / "sys/class/kfd/kfd/topology/nodes/9"
    node.mkdir()
    (node / "gpu_id").write_text("9\n")
    (node / "properties").write_text(f"location_id {0x42 << 8 | 1}\ndomain 0\ndrm_render_minor 140\n")
    kubelet.give("slice", "amd.com/cpx_nps1", "amdgpu_xcp_9")
    host.start(7, "slice")
    card.compute(7, GIB)
    running = exporter(f"--root={host.root}", "--vendors=amd", kubelet.flag)
    metrics = running.until("metalwake_gpu_allocation", pod="slice", pci_address=card.address)
    assert by("pci_address", metrics.series(POD_MEMORY)) == {card.address: GIB}
