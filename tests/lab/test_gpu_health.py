"""The health daemon and the detector as pods. These need a lab on which site.yml has run."""

import json

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils import names
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.nodes import condition
from ansible_collections.metalwake.k8s.plugins.module_utils.gpu_health.conditions import (
    GPU_CONDITIONS,
    STALE,
    VERDICT_DIR,
)
from ansible_collections.metalwake.k8s.plugins.module_utils.gpu_health.taint import is_tainted
from tests.support import eventually

PATIENCE = 180
CLEAR = ("python", "-m", "ansible_collections.metalwake.k8s.services.gpu_health.main", "clear")


def node(lab, name="gpu1"):
    return json.loads(lab.kubectl("get", "node", name, "-o", "json"))


def statuses(lab, name="gpu1"):
    """One letter each for Unavailable, ResetRequired, HardwareFault, Degraded and MonitorStale."""
    current = node(lab, name)
    return "".join(condition(current, each.type).get("status", "-")[0] for each in (*GPU_CONDITIONS, STALE))


def wait_for(lab, wanted):
    eventually(lambda: statuses(lab) == wanted, PATIENCE, interval=0.5)


def on_daemon(lab, verb, *arguments):
    where = ("-l", f"{names.APP_LABEL}=metalwake-gpu-health", "--field-selector=spec.nodeName=gpu1")
    pod = lab.kubectl("get", "pod", "-n", names.DEFAULT_NAMESPACE, *where, "-o", "name").strip()
    return lab.kubectl(verb, "-n", names.DEFAULT_NAMESPACE, pod, "-c", "gpu-health", *arguments)


def clear(lab):
    return on_daemon(lab, "exec", "--", *CLEAR)


@pytest.fixture
def gpu1(lab, awake):
    lab.kubectl("annotate", "--overwrite", "node", "gpu1", f"{names.KEEP_AWAKE_ANNOTATION}=true")
    machine = awake("gpu1")
    wait_for(lab, "FFFFF")
    yield machine
    lab.kubectl("annotate", "node", "gpu1", f"{names.KEEP_AWAKE_ANNOTATION}-")


@pytest.fixture
def run_role(lab, ansible):
    def run(*settings):
        extra = [f"--extra-vars=gpu_health_{setting}" for setting in settings]
        done = ansible("-i", lab.inventory, "site.yml", "--tags=gpu_health", *extra, program="ansible-playbook")
        assert done.returncode == 0, done.output

    yield run
    run()


@pytest.mark.timeout(600)
def test_a_fatal_xid_stands_until_the_operator_clears_it(lab, gpu1):
    assert statuses(lab, "base1") == "-----"
    assert condition(node(lab), "KernelDeadlock")["status"] == "False"
    gpu1.nvml.xid(0, 119)
    wait_for(lab, "FTFFF")
    assert "Cleared." in clear(lab)
    wait_for(lab, "FFFFF")


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_reboot_ends_a_fault(lab, gpu1):
    gpu1.nvml.xid(0, 79)
    wait_for(lab, "TFFFF")
    boots = gpu1.boots
    gpu1.run("systemctl", "reboot", "--no-block")
    eventually(lambda: gpu1.boots > boots, PATIENCE)
    wait_for(lab, "FFFFF")


@pytest.mark.slow
@pytest.mark.timeout(900)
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
def test_it_works_without_privilege_when_the_kernel_log_is_left_out(lab, gpu1, run_role):
    run_role("kernel_log=false")
    eventually(lambda: "is healthy" in on_daemon(lab, "logs"), PATIENCE, interval=0.5)
    gpu1.nvml.xid(0, 119)
    wait_for(lab, "FTFFF")
    clear(lab)
    wait_for(lab, "FFFFF")
    assert not condition(node(lab), "KernelDeadlock")
