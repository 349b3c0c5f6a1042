"""The health daemon and the detector as pods. These need a lab on which site.yml has run."""

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.credentials import connect
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.nodes import condition
from ansible_collections.metalwake.k8s.plugins.module_utils.gpu_health.conditions import (
    VERDICT_DIR,
)
from ansible_collections.metalwake.k8s.plugins.module_utils.gpu_health.history import FaultHistory
from ansible_collections.metalwake.k8s.plugins.module_utils.gpu_health.taint import is_tainted
from ansible_collections.metalwake.k8s.plugins.module_utils.names import DEFAULT_NAMESPACE
from lab.health import PATIENCE, clear, node, offered_gpus, on_daemon, restore_gpu, statuses, wait_for
from lab.host import eventually
from lab.playbooks import play
from lab.programs import upstream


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


@pytest.mark.timeout(600)
@pytest.mark.usefixtures("withdrawn_by_the_plugin")
def test_a_fatal_xid_stands_until_the_operator_clears_it(lab, gpu1):
    assert statuses(lab, "base1") == "-----"
    gpu1.nvml.xid(0, 119)
    wait_for(lab, "FTFFF")
    assert "Cleared." in clear(lab)
    wait_for(lab, "FFFFF")


@pytest.mark.skipif(
    upstream("node-problem-detector") is not None, reason="the real one cannot open the lab's kernel log"
)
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
