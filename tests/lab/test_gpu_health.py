"""The health daemon and the detector as pods. These need a lab on which site.yml has run."""

import subprocess
import sys

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.credentials import connect
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.nodes import condition
from ansible_collections.metalwake.k8s.plugins.module_utils.gpu_health.conditions import (
    VERDICT_DIR,
)
from ansible_collections.metalwake.k8s.plugins.module_utils.gpu_health.history import FaultHistory
from ansible_collections.metalwake.k8s.plugins.module_utils.gpu_health.taint import is_tainted
from ansible_collections.metalwake.k8s.plugins.module_utils.names import DEFAULT_NAMESPACE
from lab.health import PATIENCE, clear, log_until_heard, node, offered_gpus, on_daemon, restore_gpu, statuses, wait_for
from lab.host import eventually
from lab.playbooks import IMPATIENT, WAKE_SLEEPERS, play
from lab.scene import AMD, Scene

TAINTER = "ansible_collections.metalwake.k8s.services.gpu_health.tainter"


@pytest.fixture
def gpu1(lab, awake):
    machine = awake("gpu1")
    wait_for(lab, "FFFFF")
    return machine


@pytest.fixture
def withdrawn_by_the_plugin(lab, gpu1):
    eventually(lambda: offered_gpus(lab), PATIENCE, interval=0.5)
    yield
    restore_gpu(lab)


@pytest.fixture
def run_role(lab):
    def run(*settings):
        play("--tags=gpu_health", *(f"--extra-vars=gpu_health_{setting}" for setting in settings))

    yield run
    run()


@pytest.fixture
def keeper_taints(lab):
    """What `gpu_health_taint` adds to the keeper, without two runs of the role, which would take a minute."""
    with subprocess.Popen([sys.executable, "-m", TAINTER, f"--kubeconfig={lab.kubeconfig}"]) as tainter:
        yield
        try:
            clear(lab, "intel1")
            eventually(lambda: not is_tainted(node(lab, "intel1")), PATIENCE, interval=0.5)
        finally:
            tainter.terminate()


@pytest.mark.timeout(600)
@pytest.mark.usefixtures("withdrawn_by_the_plugin")
def test_a_fatal_xid_stands_until_the_operator_clears_it(lab, gpu1):
    assert statuses(lab, "base1") == "-----"
    gpu1.nvml.xid(0, 119)
    wait_for(lab, "FTFFF")
    assert "Cleared." in clear(lab)
    wait_for(lab, "FFFFF")


@pytest.mark.timeout(600)
def test_a_recovered_hang_is_an_event_and_a_failed_reset_a_fault_with_a_taint(lab, awake, keeper_taints):
    amd = awake("intel1").card("amd").address
    wait_for(lab, "FFFFF", "intel1")
    log_until_heard(lab, "intel1", f"amdgpu {amd}: [drm] device wedged, but recovered through reset", "a job hung")
    log_until_heard(lab, "intel1", "i915 0000:00:02.0: [drm] *ERROR* Failed to reset chip", "does not need it")
    wait_for(lab, "FFFTF", "intel1")
    assert not is_tainted(node(lab, "intel1"))

    log_until_heard(lab, "intel1", f"amdgpu {amd}: amdgpu: GPU reset(2) failed", "GPUResetRequired is problem")
    wait_for(lab, "FTFTF", "intel1")
    eventually(lambda: is_tainted(node(lab, "intel1")), PATIENCE, interval=0.5)
    events = ("get", "events", "--field-selector=involvedObject.name=intel1", "--output=jsonpath={..message}")
    for message in ("GPU 0000:04:00: a job hung", "GPUResetRequired of GPU 0000:04:00: the driver could not reset it"):
        eventually(lambda message=message: message in lab.kubectl(*events), PATIENCE, interval=0.5)


@pytest.mark.timeout(600)
def test_a_card_that_goes_is_a_fault_until_it_is_back(lab, awake):
    card = awake("intel1").card("amd")
    wait_for(lab, "FFFFF", "intel1")
    card.unplug()
    wait_for(lab, "TFFFF", "intel1")
    assert (
        f"GPU {card.address[:-2]}: is no longer listed" in condition(node(lab, "intel1"), "GPUUnavailable")["message"]
    )
    card.plug()
    wait_for(lab, "FFFFF", "intel1")


def test_the_detector_is_given_its_kernel_monitors(lab, gpu1):
    assert condition(node(lab), "KernelDeadlock")["status"] == "False"


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_reboot_ends_a_fault_which_is_remembered(lab, gpu1):
    def latest():
        return FaultHistory(connect(str(lab.kubeconfig)), DEFAULT_NAMESPACE).read_all().get("gpu1", [])[-1:]

    gpu1.nvml.xid(0, 79)
    wait_for(lab, "TFFFF")
    [fault] = eventually(lambda: [one for one in latest() if one.is_open and one.evidence], PATIENCE)
    assert (fault.cause, fault.evidence["gpus"][0]["temperature"]) == ("XID 79", 41)
    boots = gpu1.boots
    gpu1.run("systemctl", "reboot", "--no-block")
    eventually(lambda: gpu1.boots > boots, PATIENCE)
    wait_for(lab, "FFFFF")
    eventually(lambda: latest()[0].ending == "gone after a reboot", PATIENCE)


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.usefixtures("withdrawn_by_the_plugin")
def test_the_taint_follows_a_fault_and_removal_leaves_nothing(lab, gpu1, run_role):
    run_role("taint=true")
    gpu1.nvml.xid(0, 64)
    eventually(lambda: is_tainted(node(lab)), PATIENCE, interval=0.5)
    clear(lab)
    eventually(lambda: not is_tainted(node(lab)), PATIENCE, interval=0.5)
    gpu1.nvml.xid(0, 64)
    eventually(lambda: is_tainted(node(lab)), PATIENCE, interval=0.5)

    run_role("enabled=false")
    assert statuses(lab) == "-----"
    assert not condition(node(lab), "KernelDeadlock")
    assert not is_tainted(node(lab))
    assert not gpu1.run("find", "/run/metalwake", "-path", VERDICT_DIR)


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.usefixtures("withdrawn_by_the_plugin")
def test_it_works_without_privilege_when_the_kernel_log_is_left_out(lab, gpu1, run_role):
    run_role("kernel_log=false")
    eventually(lambda: "is healthy" in on_daemon(lab, "logs"), PATIENCE, interval=0.5)
    gpu1.nvml.xid(0, 119)
    wait_for(lab, "FTFFF")
    clear(lab)
    wait_for(lab, "FFFFF")
    assert not condition(node(lab), "KernelDeadlock")


@pytest.mark.slow
@pytest.mark.scale_down
@pytest.mark.timeout(900)
def test_a_wedged_amd_card_is_repaired_by_a_reboot(lab):
    scene, machine = Scene(lab), lab.machine("intel1")

    def repaired():
        faults = FaultHistory(scene.cluster, DEFAULT_NAMESPACE).read_all().get("intel1", [])
        return [one for one in faults if one.outcome]

    earlier, pod = repaired(), scene.pod(AMD)
    try:
        play("--tags", "power,autoscaler", *IMPATIENT, *WAKE_SLEEPERS, "-e", "metalwake_repair_group=amd")
        scene.running_on(pod)
        wait_for(lab, "FFFFF", "intel1")
        boots, line = machine.boots, f"amdgpu {machine.card('amd').address}: [drm] device wedged, needs recovery"
        log_until_heard(lab, "intel1", line, "is wedged")
        [fault] = eventually(lambda: [one for one in repaired() if one not in earlier], 2 * PATIENCE, interval=1)
        assert (fault.outcome, fault.pods, machine.boots) == ("repaired by a reboot", [f"default/{pod}"], boots + 1)
        assert fault.evidence["kernel_log"][-1] == line
    finally:
        scene.clear()
        play("--tags", "power,autoscaler", *IMPATIENT)
