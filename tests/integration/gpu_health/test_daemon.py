"""The daemon as a process, through the real NVML binding."""

import json
import os
import shutil

import grpc
import pytest

from ansible_collections.metalwake.k8s.services.gpu_health import external_monitor_pb2 as wire
from ansible_collections.metalwake.k8s.services.gpu_health.external_monitor import SERVICE
from ansible_collections.metalwake.k8s.services.gpu_health.host_driver import FALLBACK
from ansible_collections.metalwake.k8s.services.rpc import unary_call
from lab.host import eventually
from lab.stand_ins import drm
from lab.stand_ins.nvml import scenario
from tests.nvml_support import HostFiles

TYPES = ("GPUUnavailable", "GPUResetRequired", "GPUHardwareFault", "GPUDegraded")


def verdicts(daemon):
    files = [daemon.verdicts / name for name in TYPES]
    return [file.read_text().split(" ", 3) if file.exists() else ["1", "-", "0", ""] for file in files]


def wait_for(daemon, states, saying=""):
    """`states` has one digit for each of TYPES: 0 healthy, 1 problem, 2 unknown."""

    def reached():
        found = verdicts(daemon)
        return "".join(fields[1] for fields in found) == states and saying in "".join(fields[3] for fields in found)

    eventually(reached)


def wait_for_a_collection(daemon):
    expiry = verdicts(daemon)[0][2]
    eventually(lambda: verdicts(daemon)[0][2] != expiry)


@pytest.mark.parametrize("old_driver", [False, True])
def test_every_kind_of_card_is_healthy_and_a_lost_one_hides_no_other(nvml, daemon, old_driver):
    if old_driver:
        nvml.use_old_driver()
    nvml.play(scenario.consumer(0), scenario.mig(1), scenario.unified_memory(2), scenario.data_centre(3))
    daemon.start()
    wait_for(daemon, "0000")
    nvml.set(1, error=scenario.GPU_IS_LOST)
    wait_for(daemon, "1000", scenario.uuid(1))
    nvml.set(3, ecc_uncorrected=1, remapped_rows_failed=1)
    wait_for(daemon, "1110", scenario.uuid(3))


def test_xids_latch_across_a_crash_until_cleared_or_reset(nvml, daemon):
    daemon.start()
    wait_for(daemon, "0000")
    nvml.xid(0, 13)
    nvml.xid(0, 119)
    os.write(daemon.kernel_log, b"4,9,1,-;NVRM: Xid (PCI:0000:01:00): 54, no power cable\n")
    wait_for(daemon, "0110", "XID 54")
    daemon.process.kill()
    daemon.process.wait()
    assert "no daemon" in daemon.clear("--timeout=0.1").stderr

    daemon.start()
    wait_for_a_collection(daemon)
    wait_for(daemon, "0110", "XID 119")
    assert daemon.clear("--timeout=60").stdout == "Cleared.\n"
    wait_for(daemon, "0000")

    nvml.xid(0, 119)
    wait_for(daemon, "0100")
    daemon.pause_file.touch()
    wait_for(daemon, "2122", "paused")
    nvml.set(0, energy_millijoules=1000)
    daemon.pause_file.unlink()
    wait_for(daemon, "0000")
    daemon.process.terminate()
    assert daemon.process.wait(60) == 0


def test_the_driver_arrives_late_then_crashes_then_hangs(nvml, daemon):
    nvml.set_driver(error=scenario.DRIVER_NOT_LOADED)
    daemon.start("--timeout=2")
    wait_for(daemon, "1222", "not loaded")
    for trouble, words in (("crash", "signal"), ("hang", "no answer")):
        nvml.play(scenario.data_centre())
        wait_for(daemon, "0000")
        nvml.set_driver(**{trouble: 1})
        wait_for(daemon, "1222", words)


def test_no_access_is_unknown_and_losing_it_ends_the_daemon(nvml, daemon):
    nvml.set_driver(error=scenario.NO_PERMISSION)
    daemon.start()
    wait_for(daemon, "2222", "out of reach")
    nvml.set_driver(error=0)
    wait_for(daemon, "0000")
    nvml.set_driver(error=scenario.NO_PERMISSION)
    assert daemon.process.wait(60) == 1


def test_grpc_honours_the_samples_parameters_and_its_last_answer_vouches_for_nothing(daemon):
    daemon.start()
    wait_for(daemon, "0000")
    with grpc.insecure_channel(f"unix://{daemon.socket}") as channel:
        request = wire.HealthCheckRequest(parameters={"temperature_threshold": "40", "memory_threshold": "1.5"})
        ask = unary_call(channel, SERVICE, "CheckHealth")
        status = ask(request, timeout=30)
        daemon.process.terminate()
        last_answer = [wire.CONDITION_STATUS_UNKNOWN] * 3 + [wire.CONDITION_STATUS_TRUE]
        eventually(lambda: [each.status for each in ask(request, timeout=30).conditions] == last_answer)
    assert daemon.process.wait(60) == 0
    problems = [each.type for each in status.conditions if each.status == wire.CONDITION_STATUS_TRUE]
    assert problems == ["GPUDegraded"]
    assert ["memory" in event.message for event in status.events] == [True]


def test_the_labs_faults_last_one_boot_or_return_at_each(nvml, daemon):
    def reboot():
        daemon.process.kill()
        daemon.process.wait()
        shutil.rmtree(daemon.verdicts)
        nvml.boot()
        daemon.start()

    daemon.start()
    wait_for(daemon, "0000")
    nvml.fall_off_the_bus(0)
    wait_for(daemon, "1222", "XID 79")
    reboot()
    wait_for(daemon, "0000")
    nvml.xid_at_every_boot(0, 119)
    wait_for(daemon, "0100")
    reboot()
    wait_for(daemon, "0100")


def test_without_an_nvidia_gpu_the_daemon_needs_no_nvml_and_counts_the_cards_itself(nvml, daemon, tmp_path):
    nvml.set_driver(error=scenario.DRIVER_NOT_LOADED)
    (daemon.folder / "expected").unlink()
    card = drm.Card(tmp_path / "sys", drm.ARC_XE).plug()
    with (tmp_path / "log").open("w") as log:
        daemon.start("--no-nvidia", f"--sys={card.sys}", stderr=log)
    wait_for(daemon, "0000")
    line = f"xe {card.address}: [drm] device wedged, needs recovery"
    os.write(daemon.kernel_log, f"6,9,1,-;{line}\n".encode())
    wait_for(daemon, "0100", "GPU 0000:03:00: is wedged")
    evidence = json.loads((tmp_path / "log").read_text().partition("Evidence: ")[2].splitlines()[0])
    assert (evidence["kernel_log"], evidence["gpus"][0]["temperature"]) == ([line], 55)
    card.unplug()
    wait_for(daemon, "1122", "no longer listed")


@pytest.mark.parametrize("model", [drm.RADEON, drm.ARC_I915, drm.ARC_XE], ids=lambda model: model.driver)
def test_no_sensor_of_a_suspended_card_is_opened(daemon, tmp_path, model):
    """Each sensor is a pipe, so opening one blocks, and that shows as a fault."""
    card = drm.Card(tmp_path / "sys", model).plug()
    card.suspend()
    for sensor in ("*_input", "*_percent", "*_err_count", "*act_freq*", "*_residency_ms", "power1_*"):
        for path in list(card.folder.rglob(sensor)):
            path.unlink()
            os.mkfifo(path)
    (daemon.folder / "expected").unlink()
    daemon.start("--no-nvidia", f"--sys={card.sys}", "--timeout=2")
    wait_for(daemon, "0000")
    card.suspend(False)
    wait_for(daemon, "1222", "hangs or crashes")


def test_trouble_with_nvidias_driver_hides_no_fault_of_an_amd_card(nvml, daemon, tmp_path):
    card = drm.Card(tmp_path / "sys", drm.RADEON).plug()
    daemon.start(f"--sys={card.sys}")
    wait_for(daemon, "0000")
    nvml.set_driver(error=scenario.DRIVER_NOT_LOADED)
    card.set({"ras/umc_err_count": drm.ras(uncorrectable=1)})
    wait_for(daemon, "1122", "GPU 0000:03:00: uncorrectable")


def test_an_upgrade_shows_although_the_daemons_own_library_still_works(nvml, daemon, tmp_path):
    host = HostFiles(tmp_path)
    daemon.start(*host.flags)
    wait_for(daemon, "0000")
    host.install("580.95.05")
    wait_for(daemon, "1000", "version 580.82.07 is loaded, but 580.95.05 is installed")
    assert "still show GPUUnavailable" in daemon.clear("--timeout=60").stdout
    assert (daemon.verdicts / FALLBACK).exists()
    host.load("580.95.05")
    wait_for(daemon, "0000")
    eventually(lambda: not (daemon.verdicts / FALLBACK).exists())
    # The host is now in order, so a new container cures this, and no reboot is asked for.
    nvml.set_driver(error=scenario.VERSION_MISMATCH)
    assert daemon.process.wait(60) == 1
    assert verdicts(daemon)[0][1] != "1"


def test_a_leftover_library_is_no_fault_but_nvmls_mismatch_and_a_missing_gpu_are(nvml, daemon, tmp_path):
    host = HostFiles(tmp_path)
    host.install("470.256.02")
    nvml.play()
    daemon.start(*host.flags)
    wait_for(daemon, "1222", "0 of 1 expected")
    nvml.play(scenario.data_centre())
    wait_for(daemon, "0000")
    wait_for_a_collection(daemon)
    wait_for_a_collection(daemon)
    wait_for(daemon, "0000")
    nvml.mismatch_until_boot()
    wait_for(daemon, "1222", "Driver and library mismatch")
