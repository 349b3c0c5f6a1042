import json
from dataclasses import replace

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.plugins.module_utils.gpu_health.expectations import Expectations
from ansible_collections.metalwake.k8s.plugins.module_utils.gpu_health.xids import parse_overrides
from ansible_collections.metalwake.k8s.services.gpu_health.checks import Limits
from ansible_collections.metalwake.k8s.services.gpu_health.gpu_monitor import GpuMonitor
from ansible_collections.metalwake.k8s.services.gpu_health.kernel_log import LoggedXid
from ansible_collections.metalwake.k8s.services.gpu_health.latches import Latches
from ansible_collections.metalwake.k8s.services.gpu_health.monitor import Health
from ansible_collections.metalwake.k8s.services.gpu_health.sources import NVML
from ansible_collections.metalwake.k8s.services.gpus.readings import (
    ClockEvent,
    DriverState,
    Gpu,
    GpuIdentity,
    GpuMemory,
    GpuState,
    NvLink,
    RemappedRows,
    RetiredPages,
    Snapshot,
    XidEvent,
)

UNAVAILABLE, RESET, HARDWARE, DEGRADED = "GPUUnavailable", "GPUResetRequired", "GPUHardwareFault", "GPUDegraded"
FIRST = Gpu(GpuIdentity(0, "GPU-first", "A100", "0000:01:00.0"), temperature=40, temperature_limit=87)
SECOND = replace(FIRST, identity=GpuIdentity(1, "GPU-second", "A100", "0000:02:00.0"), energy_joules=9000)


class Node:
    """Two GPUs on a clock of our own. Whatever happens, happens to the second."""

    def __init__(self, folder):
        self.path = folder / "latches.json"
        self.now = 0.0
        self.events = []
        self.expected = Expectations(gpus=2)
        self.start()
        self.read()

    def start(self, boot="first boot", xids=()):
        self.monitor = GpuMonitor(
            Latches(self.path, boot),
            self.events.append,
            lifetime=25,
            limits=Limits(),
            xid_classes=parse_overrides(xids),
            sources=[NVML],
            expected=self.expected,
            kind_of=lambda vendor, address: vendor,
            clock=lambda: self.now,
        )

    def restart(self, **arguments):
        self.monitor.save()
        self.start(**arguments)

    def see(self, snapshot):
        self.now += 5
        self.monitor.observe(NVML, replace(snapshot, taken_at=self.now), self.expected)

    def read(self, seconds=5, **readings):
        for _cycle in range(seconds // 5):
            self.see(Snapshot(DriverState.OK, gpus=(FIRST, replace(SECOND, **readings))))

    def xid(self, code):
        self.monitor.nvml_xid(XidEvent(SECOND.identity, code))

    def log(self, sequence, code, line=""):
        self.monitor.logged(LoggedXid(sequence, "0000:02:00", code, line))

    def having(self, state):
        return {
            verdict.condition.type: verdict.message for verdict in self.monitor.verdicts() if verdict.state is state
        }

    @property
    def problems(self):
        return set(self.having(Health.PROBLEM))

    @property
    def healthy(self):
        return len(self.having(Health.HEALTHY)) == 4


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path)


@pytest.mark.parametrize(
    ("bad", "good", "condition"),
    [
        ({"state": GpuState.LOST}, {}, UNAVAILABLE),
        ({"state": GpuState.MISSING}, {}, UNAVAILABLE),
        ({"state": GpuState.STUCK}, {}, UNAVAILABLE),
        ({"state": GpuState.RESET_REQUIRED}, {}, RESET),
        ({"recovery_action": 2}, {"recovery_action": 0}, RESET),
        ({"recovery_action": 7}, {"recovery_action": 0}, RESET),
        ({"ecc_uncorrected": 1}, {"ecc_uncorrected": 0}, RESET),
        (
            {"remapped_rows": RemappedRows(0, 1, True, False)},
            {"remapped_rows": RemappedRows(0, 1, False, False)},
            RESET,
        ),
        ({"remapped_rows": RemappedRows(0, 1, False, True)}, {"remapped_rows": RemappedRows(0, 0, 0, 0)}, HARDWARE),
        ({"retired_pages": RetiredPages(1, 0, True)}, {"retired_pages": RetiredPages(1, 0, False)}, RESET),
        ({"retired_pages": RetiredPages(60, 3, False)}, {"retired_pages": RetiredPages(59, 3, False)}, HARDWARE),
        ({"sram_threshold_exceeded": True}, {"sram_threshold_exceeded": False}, HARDWARE),
    ],
)
def test_a_bad_reading_is_a_fault_until_a_good_one(node, bad, good, condition):
    node.read(**bad)
    assert node.problems == {condition}
    assert "0000:02:00 (GPU-second)" in node.having(Health.PROBLEM)[condition]
    node.read(state=GpuState.NO_ACCESS)
    node.see(Snapshot(DriverState.PAUSED))
    node.restart()
    assert node.problems == {condition}
    node.read(**good)
    assert node.healthy


def test_a_busy_full_and_well_worn_gpu_is_healthy(node):
    node.read(
        900,
        utilization=100,
        memory=GpuMemory(total=80, used=80, free=0),
        temperature=87,
        clock_events=ClockEvent.IDLE | ClockEvent.POWER_CAP | ClockEvent.SOFTWARE_THERMAL,
        ecc_corrected=10**6,
        ecc_uncorrected=0,
        ecc_uncorrected_lifetime=3,
        retired_pages=RetiredPages(10, 20, False),
        nvlinks=(NvLink(0, up=False),),
    )
    assert node.healthy
    assert not node.events


def test_many_retired_pages_are_a_fault_once_they_grow(node):
    node.read(120, retired_pages=RetiredPages(0, 16, False))
    assert node.healthy
    node.read(120, retired_pages=RetiredPages(0, 17, False))
    assert node.problems == {HARDWARE}


@pytest.mark.parametrize(
    ("bad", "seconds"),
    [
        ({"clock_events": ClockEvent.POWER_BRAKE}, 300),
        ({"temperature": 88}, 60),
        ({"memory_temperature": 96, "memory_temperature_limit": 95}, 60),
    ],
)
def test_degradation_must_last_and_so_must_its_end(node, bad, seconds):
    good = {"clock_events": ClockEvent(0), "memory_temperature": 50, "memory_temperature_limit": 95}
    node.read(seconds, **bad)
    node.read(**good)
    node.read(seconds, **bad)
    assert node.healthy
    node.read(**bad)
    assert node.problems == {DEGRADED}
    node.read(60, **good)
    assert node.problems == {DEGRADED}
    node.read(**good)
    assert node.healthy


def test_a_hot_gpu_must_cool_well_below_its_limit_and_its_message_stays_the_same(node):
    node.read(120, temperature=90)
    hot = node.having(Health.PROBLEM)
    node.read(120, temperature=95)
    node.read(120, temperature=84)
    assert node.having(Health.PROBLEM) == hot != {}
    node.read(120, temperature=82)
    assert node.healthy


def test_the_detectors_thresholds_hold_at_once(node):
    node.read(memory=GpuMemory(total=100, used=96, free=4))
    node.monitor.configure({"temperature_threshold": "30", "memory_threshold": "95.5"})
    assert node.problems == {DEGRADED}
    assert ["95.5 percent" in event.message for event in node.events] == [True]
    node.monitor.configure({"temperature_threshold": "100"})
    node.read(120, temperature=90)
    assert node.healthy


@pytest.mark.parametrize("text", ["hot", "", "nan", "-5", "inf"])
def test_a_bad_parameter_is_named_once_and_ignored(node, text):
    for _call in range(2):
        node.monitor.configure({"temperature_threshold": text})
    assert node.healthy
    assert [event.reason for event in node.events] == ["BadParameter"]


def test_nvlink_is_judged_where_links_are_expected(node):
    node.expected = Expectations(gpus=1, nvlinks=2)

    def read(cycles, **link):
        links = (NvLink(0, True), replace(NvLink(1, True, 7, 0, 0), **link))
        for _cycle in range(cycles):
            node.see(Snapshot(DriverState.OK, gpus=(replace(SECOND, nvlinks=links),)))
        return node.problems

    assert not read(20)
    assert read(3, up=False) == {DEGRADED}
    assert not read(1, crc_errors=5000)
    assert read(1, crc_errors=7000) == {DEGRADED}
    assert read(1, replay_errors=8) == {DEGRADED}
    assert not read(20, replay_errors=8)


@pytest.mark.parametrize(
    "readings",
    [{"pcie_replays": 116}, {"inforom_corrupt": True}, {"remapped_rows": RemappedRows(0, 512, False, False)}],
)
def test_a_warning_is_one_event_and_no_condition(node, readings):
    link = {"pcie_generation": 4, "pcie_width": 16, "pcie_replays": 100}
    node.read(120, **link)
    node.read(120, **link | {"pcie_replays": 115})
    node.read(120, **link)
    assert not node.events
    node.read(1200, **link | readings)
    assert node.healthy
    assert len(node.events) == 1


@pytest.mark.parametrize(("driver", "cycles"), [("hung", 1), ("absent", 3), ("failed", 3), ("crashed", 3)])
def test_driver_trouble(node, driver, cycles):
    for _cycle in range(cycles):
        assert not node.problems
        node.see(Snapshot(DriverState(driver), "the cause"))
    assert "the cause" in node.having(Health.PROBLEM)[UNAVAILABLE]
    assert set(node.having(Health.UNKNOWN)) == {RESET, HARDWARE, DEGRADED}
    node.read()
    assert node.healthy


@pytest.mark.parametrize("driver", [DriverState.NO_ACCESS, DriverState.PAUSED, DriverState.STARTING, DriverState.OK])
def test_seeing_nothing_is_neither_health_nor_a_fault(node, driver):
    node.expected = Expectations()
    for _cycle in range(10):
        node.see(Snapshot(driver))
    assert len(node.having(Health.UNKNOWN)) == 4


def test_old_readings_vouch_for_nothing(node):
    node.now += 25
    assert len(node.having(Health.UNKNOWN)) == 4


def test_a_gpu_that_was_never_listed_is_missed(node):
    node.expected = Expectations(gpus=3)
    node.read()
    assert "2 of 3" in node.having(Health.PROBLEM)[UNAVAILABLE]


def test_a_nameless_gpu_is_forgiven_when_it_answers_under_its_name(node):
    node.read(15, identity=GpuIdentity(1), state=GpuState.UNREADABLE)
    assert node.problems == {UNAVAILABLE}
    node.read()
    assert node.healthy


@pytest.mark.parametrize(("code", "condition"), [(48, RESET), (119, RESET), (64, HARDWARE), (79, UNAVAILABLE)])
def test_a_fatal_xid_outlasts_silence_and_a_restart_but_not_a_reboot(node, code, condition):
    node.xid(code)
    node.log(7, code)
    assert node.having(Health.PROBLEM)[condition].count(f"XID {code}") == 1
    node.restart()
    node.read(3600)
    assert node.problems == {condition}
    node.restart(boot="second boot")
    node.read()
    assert node.healthy


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"energy_joules": 20, "persistent": True}),
        ({"recovery_action": 1}, {"recovery_action": 0}),
        ({"state": GpuState.LOST}, {}),
    ],
)
def test_signs_of_a_reset_end_an_xids_fault(node, before, after):
    node.xid(119)
    node.read(**before)
    node.restart()
    node.read(energy_joules=None, state=before.get("state", GpuState.OK))
    assert RESET in node.problems
    node.read(**after)
    assert node.healthy


def test_without_persistence_mode_fallen_counters_tell_of_a_reset_only_after_a_pause(node):
    node.xid(119)
    node.see(Snapshot(DriverState.PAUSED))
    node.read(persistent=False)
    node.restart()
    node.read(energy_joules=500, persistent=False)
    assert node.problems == {RESET}
    node.see(Snapshot(DriverState.PAUSED))
    node.restart()
    node.read(energy_joules=20, persistent=False)
    assert node.healthy


@pytest.mark.parametrize("persistent", [False, True])
def test_an_ecc_count_that_our_restart_may_have_zeroed_ends_no_fault(node, persistent):
    node.read(ecc_uncorrected=1, persistent=persistent)
    node.restart()
    node.read(ecc_uncorrected=0, persistent=persistent)
    assert node.healthy == persistent


def test_a_reset_before_the_xid_does_not_end_it(node):
    node.see(Snapshot(DriverState.PAUSED))
    node.log(1, 119)
    node.read(energy_joules=20)
    assert node.problems == {RESET}


def test_the_drivers_word_starts_and_ends_a_recovery(node):
    node.log(1, 154, "GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset Required)")
    node.log(2, 54)
    assert node.problems == {RESET, HARDWARE}
    node.log(3, 154, "GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)")
    assert node.problems == {HARDWARE}


def test_what_the_operator_cleared_does_not_return_from_the_log(node):
    node.log(7, 79)
    node.read(ecc_uncorrected=1)
    node.monitor.clear()
    assert node.problems == {RESET}
    node.restart()
    node.log(7, 79)
    assert node.problems == {RESET}
    node.log(8, 79)
    assert node.problems == {RESET, UNAVAILABLE}


def test_harmless_xids_are_at_most_one_event_each(node):
    node.restart(xids=["109=application"])
    node.read()
    for sequence, code in enumerate([13, 45, 63, 109, 999] * 200):
        node.xid(code)
        node.log(sequence, code)
    assert node.healthy
    assert [event.reason for event in node.events] == ["GPUApplicationError", "GPUApplicationError", "GPUWarning"]


@pytest.mark.parametrize(
    ("text", "complaint"), [(json.dumps({"format": 2}), "newer"), ("", "damaged"), ("[]", "damaged")]
)
def test_latches_that_cannot_be_read_are_refused(node, text, complaint):
    node.path.write_text(text)
    with pytest.raises(MetalwakeError, match=complaint):
        node.start()
