"""Repair on machines that really reboot. Their GPUs are stand-ins."""

import json

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.engine.node import view_of
from ansible_collections.metalwake.k8s.plugins.module_utils.gpu_health.history import FaultHistory
from ansible_collections.metalwake.k8s.plugins.module_utils.names import DEFAULT_NAMESPACE, KEEP_AWAKE_ANNOTATION
from lab.health import await_daemon
from lab.host import eventually
from lab.layout import WORKLOAD_IMAGE
from lab.playbooks import IMPATIENT, REPAIR, WAKE_SLEEPERS, play
from lab.scene import SERVICE, TRAINER, Scene

pytestmark = [pytest.mark.slow, pytest.mark.scale_down, pytest.mark.timeout(1500)]

CONTAINER = {
    "name": "test",
    "image": WORKLOAD_IMAGE,
    "command": ["true"],
    "resources": {"limits": {"nvidia.com/gpu": 1}},
}
TEST_POD = {"apiVersion": "v1", "kind": "Pod", "spec": {"runtimeClassName": "nvidia", "containers": [CONTAINER]}}


@pytest.fixture(scope="module", autouse=True)
def enrolled():
    test_pod = json.dumps({"autoscaler_repair_test_pod": TEST_POD})
    play("--tags", "power,autoscaler", *IMPATIENT, *REPAIR, *WAKE_SLEEPERS, "-e", test_pod)
    yield
    play("--tags", "power,autoscaler", *IMPATIENT)


@pytest.fixture
def scene(lab):
    scene = Scene(lab)
    scene.all_asleep()
    yield scene
    lab.kubectl("delete", "--ignore-not-found", TRAINER)
    scene.clear()


def last_fault(scene, name):
    return FaultHistory(scene.cluster, DEFAULT_NAMESPACE).read_all()[name][-1]


def test_xid_79_moves_the_pod_to_a_woken_machine_and_the_faulty_one_comes_back(scene, lab):
    lab.kubectl("create", TRAINER)
    faulty = scene.trainer_on()
    await_daemon(lab, faulty)
    lab.machine(faulty).nvml.fall_off_the_bus(0)
    healthy = scene.trainer_on(other_than=faulty)
    scene.until(lambda: last_fault(scene, faulty).outcome)
    fault = last_fault(scene, faulty)
    assert (fault.outcome, len(fault.pods), fault.no_evidence) == ("repaired by a reboot", 1, "")
    assert ": 79," in fault.evidence["xids"][-1]
    assert sorted(scene.boots()) == sorted([faulty, faulty, healthy])
    scene.until(lambda: scene.summary(faulty).state == "asleep")
    assert "repaired by a reboot" in play(playbook="playbooks/status.yml")


def test_a_fault_at_every_boot_needs_a_person_after_two_attempts_despite_a_kill_at_each_step(scene, lab):
    name = next(name for name in ("gpu1", "gpu2") if not scene.repair(name).attempts)
    machine, steps = lab.machine(name), []
    pod = scene.pod(nodeSelector={"kubernetes.io/hostname": name})
    scene.running_on(pod)
    machine.nvml.xid_at_every_boot(0, 79)

    def kill_at_each_step():
        record, repair = view_of(scene.node(name)).marks.record, scene.repair(name)
        if repair.stage and (step := (repair.stage, len(repair.tried), record.step)) not in steps:
            steps.append(step)
            scene.kill(scene.process(SERVICE))
            scene.restart_pod()
        return repair.stage == "needs-person"

    eventually(kill_at_each_step, 1000, interval=0.05, what="repair to give up")
    assert (scene.boots().count(name), machine.is_on) == (3, True), steps
    status = " ".join(play(playbook="playbooks/status.yml").split())
    assert "Tried: a reboot and then a power cycle" in status

    machine.reset_nvml()
    lab.kubectl("annotate", "node", name, f"{KEEP_AWAKE_ANNOTATION}=true")
    machine.run("systemctl", "--no-block", "reboot")
    scene.until(lambda: scene.boots().count(name) == 4 and not view_of(scene.node(name)).gpu_fault)
    lab.kubectl(*scene.summary(name).fix.partition("kubectl ")[2].split())
    scene.until(lambda: scene.summary(name).state == "on")
    lab.kubectl("annotate", "node", name, f"{KEEP_AWAKE_ANNOTATION}-")
    assert scene.boots().count(name) == 4
