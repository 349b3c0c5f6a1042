"""The sampler and its child, through the real binding on the stand-in library."""

import os
import signal
from contextlib import ExitStack
from ctypes.util import find_library
from pathlib import Path

import pytest

from ansible_collections.metalwake.k8s.services.gpus.readings import (
    ClockEvent,
    DriverState,
    Gpu,
    GpuIdentity,
    GpuMemory,
    GpuProcess,
    GpuState,
    NvLink,
    RemappedRows,
    RetiredPages,
)
from ansible_collections.metalwake.k8s.services.gpus.sampler import Sampler
from ansible_collections.metalwake.k8s.services.nvml import backend
from lab.host import eventually
from lab.stand_ins.nvml import scenario
from lab.stand_ins.nvml.scenario import GIB, MIB, consumer, data_centre, mig, processes, unified_memory, uuid


class Watcher:
    def __init__(self, pause_file, interval=0.05, timeout=30):
        self.snapshots, self.xids, self.pause_file = [], [], pause_file
        source = backend.NvmlBackend(interval, timeout, validate_inforom=True)
        self.sampler = Sampler(source, self.snapshots.append, self.xids.append, pause_file)
        self._read = 0

    def until(self, driver=DriverState.OK, states=None):
        """The next snapshot of this kind after the one last returned."""

        def find():
            for position, snapshot in list(enumerate(self.snapshots))[self._read :]:
                if snapshot.driver is driver and states in (None, [gpu.state for gpu in snapshot.gpus]):
                    self._read = position + 1
                    return snapshot
            return None

        return eventually(find, interval=0.01)


@pytest.fixture
def watch(nvml, tmp_path):
    with ExitStack() as stack:

        def start(**timing):
            watcher = Watcher(tmp_path / "paused", **timing)
            stack.enter_context(watcher.sampler)
            return watcher

        yield start


def children():
    """The NVML processes that this test has running."""
    tasks = Path("/proc/self/task").glob("*/children")
    pids = [int(pid) for task in tasks for pid in task.read_text().split()]
    return [pid for pid in pids if b"nvml.child" in Path(f"/proc/{pid}/cmdline").read_bytes()]


def test_every_reading_of_a_data_centre_card(nvml, watch):
    faults = {"ecc_corrected": 1, "ecc_uncorrected": 2, "ecc_corrected_lifetime": 3, "ecc_uncorrected_lifetime": 4}
    plain = {"encoder_utilization": 5, "decoder_utilization": 6, "recovery_action": 2, "pcie_replays": 7, **faults}
    rows = {"remapped_rows_correctable": 8, "remapped_rows_uncorrectable": 9, "remapped_rows_pending": 1}
    pages = {"retired_pages_single_bit": 10, "retired_pages_double_bit": 11, "retired_pages_pending": 0}
    links = {"nvlinks": "10", "nvlink_replay_errors": 1, "nvlink_recovery_errors": 2, "nvlink_crc_errors": 3}
    flags = {"sram_threshold_exceeded": 1, "inforom_corrupt": 1, "clock_events": 0x48, "pci_address": "0000:a1:00.0"}
    nvml.play(data_centre(persistent=1, **plain, **rows, **pages, **links, **flags))
    snapshot = watch().until()
    assert snapshot.driver_version == "580.82.07"
    assert snapshot.gpus == (
        Gpu(
            GpuIdentity(0, uuid(0), "NVIDIA A100-SXM4-80GB", "0000:a1:00.0"),
            temperature=41,
            temperature_limit=87,
            memory_temperature=48,
            memory_temperature_limit=95,
            utilization=12,
            memory_utilization=3,
            memory=GpuMemory(80 * GIB, 2 * GIB, 78 * GIB - 512 * MIB, 512 * MIB),
            power_watts=71.5,
            power_limit_watts=400,
            energy_joules=9000,
            graphics_clock_mhz=1275,
            sm_clock_mhz=1260,
            memory_clock_mhz=1593,
            clock_events=ClockEvent.HARDWARE_SLOWDOWN | ClockEvent.HARDWARE_THERMAL,
            remapped_rows=RemappedRows(8, 9, pending=True, failed=False),
            retired_pages=RetiredPages(10, 11, pending=False),
            sram_threshold_exceeded=True,
            persistent=True,
            inforom_corrupt=True,
            pcie_generation=4,
            pcie_width=16,
            nvlinks=(NvLink(0, True, 1, 2, 3), NvLink(1, False, 1, 2, 3)),
            mig_enabled=False,
            processes=(),
            **plain,
        ),
    )


def test_what_a_card_does_not_support_is_none_and_no_fault(nvml, watch):
    nvml.play(consumer(0), mig(1), unified_memory(2))
    geforce, sliced, unified = watch().until(states=[GpuState.OK] * 3).gpus
    assert (geforce.ecc_uncorrected, geforce.remapped_rows, geforce.memory_temperature) == (None, None, None)
    assert (geforce.fan_speed, geforce.temperature_limit, geforce.nvlinks) == (30, 84, ())
    assert (sliced.utilization, sliced.memory, sliced.processes) == (None, None, None)
    assert [(device.profile, device.gpu_instance, device.memory.total) for device in sliced.mig_devices] == [
        ("3g.40gb", 1, 40 * GIB),
        ("1g.10gb", 3, 10 * GIB),
    ]
    assert (unified.memory, unified.temperature, unified.power_watts) == (None, 41, 71.5)


def test_an_old_driver_is_read_through_the_older_calls(nvml, watch):
    nvml.use_old_driver()
    nvml.set(0, clock_events=4, processes=processes({7: MIB}))
    (gpu,) = watch().until().gpus
    assert (gpu.temperature, gpu.clock_events, gpu.processes) == (41, ClockEvent.POWER_CAP, (GpuProcess(7, MIB),))
    assert (gpu.memory.used, gpu.memory.reserved) == (2 * GIB + 512 * MIB, None)
    assert (gpu.recovery_action, gpu.sram_threshold_exceeded) == (None, None)


def test_process_lists_are_merged_and_garbled_entries_dropped(nvml, watch):
    compute = processes({10: 5, 11: None, 12: None, 0: 1, 2**32 - 1: 1})
    nvml.set(0, processes=compute, graphics_processes=processes({10: 5, 11: 6}), mps_processes=processes({13: 7}))
    assert watch().until().gpus[0].processes == (
        GpuProcess(10, 5),
        GpuProcess(11, 6),
        GpuProcess(12, None),
        GpuProcess(13, 7),
    )


def test_a_bad_gpu_keeps_its_name_and_hides_no_other(nvml, watch):
    nvml.play(*(data_centre(index) for index in range(6)))
    watcher = watch()
    before = watcher.until()
    errors = (scenario.GPU_IS_LOST, scenario.RESET_REQUIRED, scenario.UNKNOWN, scenario.NO_PERMISSION, 0)
    nvml.play(*(data_centre(index, error=error) for index, error in enumerate(errors)))
    bad = [GpuState.LOST, GpuState.RESET_REQUIRED, GpuState.UNREADABLE, GpuState.NO_ACCESS]
    after = watcher.until(states=[*bad, GpuState.OK, GpuState.MISSING])
    assert [gpu.identity for gpu in after.gpus] == [gpu.identity for gpu in before.gpus]
    assert [gpu.temperature for gpu in after.gpus] == [None, None, None, None, 41, None]


@pytest.mark.parametrize(
    ("trouble", "state"),
    [
        ({"error": scenario.DRIVER_NOT_LOADED}, DriverState.ABSENT),
        ({"error": scenario.VERSION_MISMATCH}, DriverState.ABSENT),
        ({"error": scenario.NO_PERMISSION}, DriverState.NO_ACCESS),
        ({"error": scenario.UNKNOWN}, DriverState.FAILED),
        ({"crash": 1}, DriverState.CRASHED),
    ],
)
def test_a_driver_that_fails_at_the_start_is_picked_up_when_it_works(nvml, watch, trouble, state):
    nvml.set_driver(**trouble)
    watcher = watch()
    failed = watcher.until(state)
    assert failed.detail
    assert failed.gpus == ()
    nvml.play(data_centre())
    assert watcher.until().gpus[0].temperature == 41


@pytest.mark.skipif(bool(find_library("nvidia-ml")), reason="This machine has NVIDIA's own library.")
def test_a_library_that_arrives_later_is_loaded(nvml, watch, tmp_path, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    watcher = watch()
    assert "runtime class" in watcher.until(DriverState.NO_ACCESS).detail
    (tmp_path / "libnvidia-ml.so.1").symlink_to(nvml.smi.with_name("libnvidia-ml.so.1"))
    assert watcher.until().gpus[0].temperature == 41


def test_loading_the_driver_may_take_several_timeouts(nvml, watch):
    nvml.set_driver(hang=1)
    watcher = watch(timeout=0.2)
    assert watcher.until(DriverState.HUNG).taken_at - watcher.snapshots[0].taken_at > 1.2


def test_no_second_child_starts_while_one_is_stuck(nvml, watch, monkeypatch):
    # No process can refuse SIGKILL on request, so the signal is withheld instead.
    monkeypatch.setattr(backend, "kill", lambda process: False)
    watcher = watch(timeout=1)
    watcher.until()
    (stuck,) = children()
    os.kill(stuck, signal.SIGSTOP)
    try:
        for _repeat in range(10):
            watcher.until(DriverState.HUNG)
        assert children() == [stuck]
        watcher.pause_file.touch()
        eventually(lambda: "Asked to pause" in watcher.snapshots[-1].detail)
    finally:
        os.kill(stuck, signal.SIGKILL)
    watcher.until(DriverState.PAUSED)
    watcher.pause_file.unlink()
    assert watcher.until().gpus[0].temperature == 41


@pytest.mark.parametrize(("trouble", "state"), [("hang", DriverState.HUNG), ("crash", DriverState.CRASHED)])
def test_a_gpu_that_takes_the_child_down_is_left_alone(nvml, watch, trouble, state):
    nvml.play(data_centre(0), data_centre(1))
    watcher = watch(timeout=1)
    watcher.until()
    nvml.set(0, **{trouble: 1})
    watcher.until(state)
    stuck, other = watcher.until(states=[GpuState.STUCK, GpuState.OK]).gpus
    assert (stuck.identity.uuid, other.temperature) == (uuid(0), 41)


def test_each_client_gets_each_xid_without_waiting_for_a_collection(nvml, watch):
    nvml.play(data_centre(0), data_centre(1))
    nvml.xid(0, 31)
    watchers = [watch(interval=3600), watch(interval=3600)]
    for watcher in watchers:
        watcher.until()
    nvml.xid(1, 79)
    nvml.xid(0, 13)
    eventually(lambda: all(len(watcher.xids) == 2 for watcher in watchers))
    for watcher in watchers:
        assert [(event.gpu.uuid, event.code) for event in watcher.xids] == [(uuid(1), 79), (uuid(0), 13)]


def test_pausing_shuts_nvml_down_and_forgets_the_gpus(nvml, watch, tmp_path):
    nvml.play(data_centre(0), data_centre(1), shutdown_witness=tmp_path / "closed", shutdown_milliseconds=2500)
    watcher = watch()
    watcher.until()
    watcher.pause_file.touch()
    watcher.until(DriverState.PAUSED)
    assert children() == []
    assert (tmp_path / "closed").exists()
    nvml.play(data_centre(0))
    watcher.pause_file.unlink()
    assert len(watcher.until().gpus) == 1
