"""The real sysfs back end, log parser and checks, on a stand-in for sysfs and a clock of our own."""

from dataclasses import replace
from itertools import count

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.driver_faults import FEWER_BOUND
from ansible_collections.metalwake.k8s.plugins.module_utils.gpu_health.expectations import (
    Expectations,
    count_others,
    needed,
)
from ansible_collections.metalwake.k8s.plugins.module_utils.gpu_health.faults import NodeFaults, follow_conditions
from ansible_collections.metalwake.k8s.plugins.module_utils.hardware.gpus import find_gpus
from ansible_collections.metalwake.k8s.services.drm.backend import DrmBackend
from ansible_collections.metalwake.k8s.services.gpu_health.checks import Limits
from ansible_collections.metalwake.k8s.services.gpu_health.gpu_monitor import GpuMonitor
from ansible_collections.metalwake.k8s.services.gpu_health.kernel_log import parse_record
from ansible_collections.metalwake.k8s.services.gpu_health.latches import Latches
from ansible_collections.metalwake.k8s.services.gpu_health.monitor import Health
from ansible_collections.metalwake.k8s.services.gpu_health.sources import NVML, SYSFS, GpuKinds
from ansible_collections.metalwake.k8s.services.gpus.readings import DriverState, Gpu, GpuIdentity, GpuState, Snapshot
from lab.stand_ins import drm

UNAVAILABLE, RESET, HARDWARE, DEGRADED = "GPUUnavailable", "GPUResetRequired", "GPUHardwareFault", "GPUDegraded"
WEDGED = "[drm] device wedged, needs recovery"
APU = replace(drm.RADEON, files={**drm.RADEON.files, f"{drm.HWMON}/in1_input": 900})
NVIDIA = Snapshot(DriverState.OK, gpus=(Gpu(GpuIdentity(0, "GPU-a", "L4", "0000:01:00.0")),))


class Node:
    def __init__(self, root, *cards, nvidia=0, integrated="auto"):
        """Each card is a model and an address."""
        self.root, self.now, self.events, self.sequence = root, 0.0, [], count()
        self.cards = [drm.Card(root / "sys", *card, number).plug() for number, card in enumerate(cards)]
        self.expected = Expectations(nvidia, others=needed(count_others(find_gpus(root)), nvidia, integrated))
        self.start()

    def start(self, boot="first boot"):
        self.backend = DrmBackend(5, 60, self.root)
        self.monitor = GpuMonitor(
            Latches(self.root / "latches.json", boot),
            self.events.append,
            lifetime=25,
            limits=Limits(),
            xid_classes={},
            sources=[NVML, SYSFS] if self.expected.gpus else [SYSFS],
            expected=self.expected,
            kind_of=GpuKinds(self.root / "sys"),
            clock=lambda: self.now,
        )

    def restart(self, **arguments):
        self.monitor.save()
        self.start(**arguments)

    def log(self, message, card=0):
        device = f"{self.cards[card].model.driver} {self.cards[card].address}"
        if record := parse_record(f"3,{next(self.sequence)},0,-;{device}: {message}\n"):
            self.monitor.logged(record)

    def after(self, seconds=5, **changes):
        """The conditions that are not healthy, each with its message or None for Unknown."""
        for _cycle in range(seconds // 5):
            self.now += 5
            snapshot = self.backend.collect(self.now)
            gpus = tuple(replace(gpu, **changes) for gpu in snapshot.gpus)
            self.monitor.observe(SYSFS, replace(snapshot, gpus=gpus, taken_at=self.now), self.expected)
            if self.expected.gpus:
                self.monitor.observe(NVML, replace(NVIDIA, taken_at=self.now), self.expected)
        unwell = (verdict for verdict in self.monitor.verdicts() if verdict.state is not Health.HEALTHY)
        return {one.condition.type: one.message if one.state is Health.PROBLEM else None for one in unwell}


@pytest.fixture
def radeon(tmp_path):
    node = Node(tmp_path, (drm.RADEON, "0000:03:00.0"))
    assert not node.after()
    return node


@pytest.mark.parametrize("model", [drm.RADEON, drm.ARC_I915, drm.ARC_XE, drm.INTEL_INTEGRATED, APU])
def test_a_wedged_gpu_is_a_fault_through_silence_and_a_restart_until_a_reboot(tmp_path, model):
    node = Node(tmp_path, (model, "0000:00:02.0" if model is drm.INTEL_INTEGRATED else "0000:03:00.0"))
    node.log(WEDGED)
    node.restart()
    assert list(node.after(120)) == [RESET]
    node.restart(boot="second boot")
    assert not node.after()


def test_hangs_that_the_driver_ends_are_one_event(radeon):
    for _hang in range(20):
        for message in ("ring gfx timeout", "Ring gfx reset failed", "GPU reset begin!", "GPU reset(1) succeeded!"):
            radeon.log(f"amdgpu: {message}")
            assert not radeon.after()
    assert [event.reason for event in radeon.events] == ["GPUHang"]


def test_a_read_that_blocks_is_excused_only_while_a_reset_may_still_be_running(radeon):
    radeon.log("GPU reset begin!")
    assert not radeon.after(30, state=GpuState.STUCK).get(UNAVAILABLE)
    radeon.log("GPU reset begin!")
    assert radeon.after(35, state=GpuState.STUCK)[UNAVAILABLE]


SILENT = {"temperature": None, "utilization": None}


def test_a_reset_that_never_ends_is_a_fault_also_for_the_next_daemon(radeon):
    radeon.log("amdgpu: GPU reset begin!")
    assert not radeon.after(60, **SILENT)
    radeon.sequence = count()
    radeon.restart()
    radeon.log("amdgpu: GPU reset begin!")
    assert "does not end" in radeon.after(120, **SILENT)[RESET]
    radeon.restart()
    assert list(radeon.after(**SILENT)) == [RESET]
    assert not radeon.after()


def test_neither_silent_sensors_nor_a_lost_line_alone_make_a_reset_a_fault(radeon):
    radeon.log("amdgpu: GPU reset begin!")
    assert not radeon.after(300)
    radeon.log("amdgpu: GPU reset(1) succeeded!")
    assert not radeon.after(300, **SILENT)


def test_a_reset_that_works_ends_a_failed_one_but_not_an_uncorrectable_error(radeon):
    radeon.log("device lost from bus!")
    radeon.log("GPU reset(1) failed")
    radeon.log("[drm] device wedged, but recovered through reset")
    assert list(radeon.after()) == [UNAVAILABLE, RESET]
    radeon.log("GPU reset(2) succeeded!")
    assert not radeon.after()
    radeon.log("1 uncorrectable hardware errors detected in umc block")
    radeon.log("GPU reset(3) succeeded!")
    assert list(radeon.after()) == [RESET]
    radeon.monitor.clear()
    assert not radeon.after()


@pytest.mark.parametrize(
    ("files", "conditions", "events"),
    [
        ({"ras/gfx_err_count": drm.ras(uncorrectable=1)}, [RESET], 0),
        ({"aer_dev_fatal": drm.aer("FATAL", 1)}, [RESET], 0),
        ({"aer_dev_nonfatal": drm.aer("NONFATAL", 1)}, [], 1),
        ({"ras/umc_err_count": drm.ras(correctable=900), "aer_dev_correctable": drm.aer("COR", 900)}, [], 0),
        ({"ras/umc_err_count": "Query currently inaccessible"}, [], 0),
    ],
)
def test_error_counts(radeon, files, conditions, events):
    radeon.cards[0].set(files)
    assert (list(radeon.after(120)), len(radeon.events)) == (conditions, events)


@pytest.mark.parametrize("sensor", ["temp1", "temp2", "temp3"])
def test_each_sensor_has_its_own_limit_and_a_suspended_card_is_cool_and_healthy(radeon, sensor):
    limit = drm.RADEON.files[f"{drm.HWMON}/{sensor}_crit"]
    radeon.cards[0].set_hwmon(**{f"{sensor}_input": limit})
    assert not radeon.after(120)
    radeon.cards[0].set_hwmon(**{f"{sensor}_input": limit + 1000})
    assert list(radeon.after(120)) == [DEGRADED]
    radeon.cards[0].suspend()
    assert not radeon.after(120)


def test_a_card_that_goes_is_named_and_one_that_never_came_is_counted(radeon):
    radeon.cards[0].unplug()
    assert radeon.after()[UNAVAILABLE].endswith(". GPU 0000:03:00: is no longer listed by the driver")
    radeon.restart(boot="second boot")
    assert f"{FEWER_BOUND}: 0 of 1 expected AMD GPUs" in radeon.after()[UNAVAILABLE]
    radeon.cards[0].plug()
    assert not radeon.after()


@pytest.mark.parametrize("integrated", [(drm.INTEL_INTEGRATED, "0000:00:02.0"), (APU, "0000:0e:00.0")])
@pytest.mark.parametrize("card", [None, (drm.RADEON, "0000:03:00.0")], ids=["nvidia", "amd"])
def test_an_integrated_gpu_beside_a_card_only_degrades_the_node(tmp_path, integrated, card):
    node = Node(tmp_path, integrated, *filter(None, [card]), nvidia=int(not card))
    node.log(WEDGED)
    assert list(node.after()) == [DEGRADED]
    node.cards[0].unplug()
    assert list(node.after()) == [DEGRADED]


def test_an_integrated_gpu_that_the_user_needs_takes_the_node_out_and_stands_in_for_no_card(tmp_path):
    node = Node(tmp_path, (APU, "0000:0e:00.0"), (drm.RADEON, "0000:03:00.0"), nvidia=1, integrated="needed")
    node.log(WEDGED)
    node.cards[1].unplug()
    assert list(node.after()) == [UNAVAILABLE, RESET]


def test_the_history_tells_virtual_functions_apart(tmp_path):
    node = Node(tmp_path, *((drm.INTEL_INTEGRATED, f"0000:00:02.{function}") for function in range(3)))
    node.log(WEDGED, card=2)
    record, reported = NodeFaults(node="a"), {"type": RESET, "status": "True", "message": node.after()[RESET]}
    follow_conditions(record, {"status": {"conditions": [reported]}}, 0)
    assert [(fault.gpu, fault.cause) for fault in record.faults] == [
        ("0000:00:02.2", "is wedged, and takes no more work")
    ]


def test_giving_up_the_nvidia_gpu_ends_the_faults_of_its_driver(tmp_path):
    node = Node(tmp_path, (drm.RADEON, "0000:03:00.0"), nvidia=2)
    assert list(node.after()) == [UNAVAILABLE]
    node.expected = node.expected._replace(gpus=0)
    node.restart()
    assert not node.after()
