"""Repair in the service as a process, on a real API server. These machines have a plug, and so get power cycles."""

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import EVENT, NODE, POD, Kind
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.claims import Claim, Want
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.node import view_of
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.state import Job, Order, Result
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.summary import summarize
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.worker import Worker
from ansible_collections.metalwake.k8s.plugins.module_utils.gpu_health.history import FaultHistory
from ansible_collections.metalwake.k8s.plugins.module_utils.power.config import PowerConfig
from ansible_collections.metalwake.k8s.plugins.module_utils.power.control import PowerControl
from ansible_collections.metalwake.k8s.plugins.module_utils.repair import trial_pod
from ansible_collections.metalwake.k8s.plugins.module_utils.repair.situation import Verdict
from ansible_collections.metalwake.k8s.plugins.module_utils.repair.state import repair_of
from lab.host import eventually

BUDGET = Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", namespaced=True)
TEST_POD = {"metadata": {"namespace": "default"}, "spec": {"containers": [{"name": "t", "image": "never.invalid/t"}]}}
RUNNING = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}


def start(rack, machine, **limits):
    rack.configure(
        [machine],
        timing={"drain": 2, "holdRecheck": 1},
        each_machine={"repair": {}},
        repair={"settle": 1, "verify": 3, **limits},
        namespace="default",
    )
    rack.start()


def stage(machine):
    record = view_of(machine.node).marks.record
    return record and repair_of(record).stage


def reach(machine, wanted):
    eventually(lambda: stage(machine) == wanted, 90, what=f"the stage {wanted}")


def trial(cluster):
    return next((pod for pod in cluster.list(POD, "default") if "metalwake-test" in pod["metadata"]["name"]), None)


def set_status(cluster, name, status):
    cluster.patch(POD, name, status, "default", subresource="status")


def ended(code):
    state = {"terminated": {"exitCode": code, "reason": "Error" if code else "Completed"}}
    container = {"name": "t", "containerID": "c://1", "state": state, "ready": False, "image": "t", "imageID": "t"}
    return {"status": {"phase": "Failed" if code else "Succeeded", "containerStatuses": [container]}}


def test_a_repair_waits_for_a_disruption_budget_and_ends_with_the_test_pod(rack, cluster):
    machine = rack.add(on=True)
    rack.add_pod("training", {"nvidia.com/gpu": "1"}, nodeName=machine.name)
    cluster.patch(POD, "training", {"metadata": {"labels": {"app": "training"}}}, "default")
    set_status(cluster, "training", RUNNING)
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "training"}}}
    cluster.create(BUDGET, {"metadata": {"name": "training"}, "spec": spec}, "default")
    machine.gpu_fault_in_boots = {0}
    start(rack, machine, testPod=TEST_POD, verify=60)
    eventually(lambda: "disruption budget" in (summarize(machine.node) or ("",) * 5)[3], 60)
    assert (machine.is_on, machine.boots, machine.tainted, rack.target) == (True, 0, True, 0)

    cluster.delete(BUDGET, "training", "default")
    pod = eventually(lambda: trial(cluster), 90)
    assert (pod["spec"]["nodeName"], machine.boots, machine.tainted) == (machine.name, 1, True)
    set_status(cluster, pod["metadata"]["name"], ended(0))
    reach(machine, "probation")
    eventually(lambda: not machine.tainted)
    assert cluster.list(POD, "default") == []
    (fault,) = eventually(
        lambda: [one for one in FaultHistory(cluster, "default").read_all()[machine.name] if one.outcome]
    )
    assert (fault.outcome, len(fault.pods)) == ("repaired by a power cycle", 1)


def test_it_gives_up_after_the_allowed_attempts_despite_kills_and_says_so_everywhere(rack, cluster):
    machine = rack.add(on=True)
    machine.gpu_fault_in_boots = range(100)
    start(rack, machine, attempts=1)
    for has_reached in (lambda: stage(machine), lambda: not machine.is_on, lambda: machine.boots):
        eventually(has_reached, 60, interval=0.02)
        rack.start()
    reach(machine, "needs-person")
    assert (machine.boots, machine.is_on, machine.tainted) == (1, True, True)
    labels, metrics = f'group="g",node="{machine.name}"', rack.metrics()
    assert metrics[f'metalwake_machine_repair{{{labels},stage="needs-person"}}'] == 1
    assert (metrics[f"metalwake_machine_repair_attempts{{{labels}}}"], metrics["metalwake_repair_paused"]) == (1, 0)
    fields = f"involvedObject.name={machine.name},reason=RepairNeedsPerson"
    (event,) = eventually(lambda: cluster.list(EVENT, "default", fields=fields))
    assert "Tried: a power cycle" in event["message"]

    machine.gpu_fault_in_boots = ()
    cluster.patch(NODE, machine.name, {"metadata": {"annotations": dict([event["message"].split()[-1].split("=")])}})
    eventually(lambda: not machine.tainted)
    assert machine.boots == 1


def test_a_failed_test_pod_stays_for_its_log_until_the_next_run(rack, cluster):
    name = rack.add(on=True).name

    def look(run):
        return trial_pod.look_after(cluster, TEST_POD, name, run, 60)

    assert [look("1").verdict, look("1").verdict] == [Verdict.NOT_STARTED] * 2
    set_status(cluster, trial(cluster)["metadata"]["name"], ended(3))
    assert [look("1").verdict, look("1").verdict] == [Verdict.FAILED] * 2
    assert "exited with 3" in look("1").detail
    assert [look("2").verdict for _look in range(3)] == [Verdict.NOT_STARTED] * 3
    assert trial(cluster)["status"]["phase"] == "Pending"


@pytest.mark.parametrize(("want", "result"), [(Want.REBOOT, Result.CLEAR), (Want.OFF, Result.NOT_YET)])
def test_a_pod_that_never_ends_holds_up_a_restart_only_for_its_grace_period(rack, cluster, want, result):
    machine = rack.add(on=True)
    machine.taint()
    rack.add_pod("stuck", nodeName=machine.name, terminationGracePeriodSeconds=600)
    worker = Worker(machine.name, PowerControl(PowerConfig(), str), cluster)
    order = Order(Job.EVICT, 0, "", claim=Claim("test", want, ""))
    try:
        assert [worker.run(order).result, worker.run(order).result] == [Result.NOT_YET] * 2
        worker.now = lambda now=worker.now: now() + 700
        assert worker.run(order).result is result
    finally:
        cluster.request("DELETE", POD.path("stuck", "default"), body={"gracePeriodSeconds": 0})
