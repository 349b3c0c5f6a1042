from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils import names
from ansible_collections.metalwake.k8s.plugins.module_utils.engine import record
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.claims import Claim, Want
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.formats import encode
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.maintenance_note import (
    Found,
    Holder,
    MaintenanceNote,
    put_note,
)
from ansible_collections.metalwake.k8s.plugins.module_utils.gpu_health.faults import Fault, NodeFaults
from ansible_collections.metalwake.k8s.plugins.module_utils.gpu_health.history import KEY, config_map_name
from ansible_collections.metalwake.k8s.plugins.plugin_utils.status import status
from lab.samples import make_gpu
from tests.support import EmptyCluster, make_machine, make_site

XID_79 = "Check the driver, or reboot. GPU 0000:01:00: XID 79"


def problems(machine, *objects):
    return [found["problem"] for found in status(make_site([machine], EmptyCluster(*objects)))["problems"]]


def unready_pod(last_end, minutes_running):
    started = f"{datetime.now(UTC) - timedelta(minutes=minutes_running):%Y-%m-%dT%H:%M:%SZ}"
    container = {
        "name": "c",
        "ready": False,
        "state": {"running": {"startedAt": started}},
        "lastState": {"terminated": {"exitCode": 255, "reason": last_end}},
    }
    return {
        "kind": "Pod",
        "metadata": {
            "name": "p",
            "namespace": "monitoring",
            "uid": "p",
            "creationTimestamp": "2020-01-01T00:00:00Z",
            "labels": {"app.kubernetes.io/part-of": "metalwake"},
        },
        "spec": {"nodeName": "a"},
        "status": {"phase": "Running", "containerStatuses": [container]},
    }


@pytest.mark.parametrize(
    ("last_end", "minutes_running", "words"),
    [("Unknown", 0, []), ("Unknown", 30, ["not ready yet"]), ("Error", 0, ["container c exited with 255"])],
)
def test_a_pod_that_is_starting_after_a_wake_is_no_problem(last_end, minutes_running, words):
    found = problems(make_machine("a"), unready_pod(last_end, minutes_running))
    assert len(found) == len(words)
    assert all("kubectl -n monitoring" in problem for problem in found)
    assert all(word in problem for word, problem in zip(words, found, strict=True))


def test_a_gpu_that_is_faulty_and_not_advertised():
    machine = make_machine("a", gpus=[make_gpu(model="L4")], labels={"metalwake.io/nvidia-gpu": "true"})
    machine.node["status"]["conditions"].append({"type": "GPUUnavailable", "status": "True", "message": "Reboot."})
    [row] = status(make_site([machine]))["machines"]
    assert (row["power"], row["gpus"], row["health"]) == ("on", "1 x L4", "GPUUnavailable")
    fault, missing = problems(machine)
    assert fault == "GPUUnavailable: Reboot."
    assert "advertises none of its nvidia GPUs" in missing


def test_only_a_machine_that_we_did_not_switch_off_is_a_problem():
    assert problems(make_machine("a", ready=False, annotations={"metalwake.io/shut-down": "{}"})) == []
    assert "did not switch it off" in problems(make_machine("a", ready=False))[0]


class CountingCluster(EmptyCluster):
    calls = 0

    def list(self, kind, namespace=None, **selectors):
        self.calls += 1
        return super().list(kind, namespace, **selectors)


def faulty_machine(name, state, boot="first", **node):
    machine = make_machine(name, **node)
    machine.node["status"]["conditions"].append({"type": "GPUUnavailable", "status": state, "message": XID_79})
    machine.node["status"]["nodeInfo"]["bootID"] = boot
    return machine


def remembered(name, **more):
    fault = Fault(number=1, time=0, kind="GPUUnavailable", gpu="0000:01:00", causes=["XID 79"], boot_id="first", **more)
    text = msgspec.json.encode(NodeFaults(node=name, faults=[fault])).decode()
    return {"kind": "ConfigMap", "metadata": {"name": config_map_name(name)}, "data": {KEY: text}}


@pytest.mark.parametrize("recorded", [True, False])
def test_the_fault_of_a_machine_that_sleeps_is_a_problem(recorded):
    machine = faulty_machine("a", "True", ready=False, annotations={"metalwake.io/shut-down": "{}"})
    [problem] = problems(machine, *[remembered("a")] * recorded)
    assert "GPUUnavailable of GPU 0000:01:00: XID 79" in problem


def test_a_fault_is_a_problem_until_a_clean_boot_and_history_after_it():
    stored = remembered("a", pods=["ml/training"])
    assert "not been seen healthy" in problems(faulty_machine("a", "Unknown", "second"), stored)[0]
    found = status(make_site([faulty_machine("a", "False", "second")], EmptyCluster(stored)))
    assert found["problems"] == []
    assert [(one["node"], one["time"], one["outcome"]) for one in found["faults"]] == [
        ("a", "1970-01-01T00:00:00Z", "gone after a reboot")
    ]
    assert found["report"].endswith(": XID 79. Pods: ml/training. Outcome: gone after a reboot.")


def test_the_fault_of_a_node_that_is_no_longer_watched_is_only_history():
    found = status(make_site([make_machine("a")], EmptyCluster(remembered("a"), remembered("deleted"))))
    assert (found["problems"], [one["node"] for one in found["faults"]]) == ([], ["a", "deleted"])


def test_a_damaged_record_is_a_problem_that_hides_no_other():
    damaged = remembered("b") | {"data": {KEY: "[]"}}
    found = problems(faulty_machine("a", "Unknown"), damaged, remembered("a"))
    assert ["XID 79" in found[0], "faults.b is damaged" in found[1]] == [True, True]


def test_more_faulty_machines_take_no_more_calls():
    def calls(count):
        names = [f"gpu{number}" for number in range(count)]
        cluster = CountingCluster(*map(remembered, names))
        assert len(status(make_site([faulty_machine(name, "True") for name in names], cluster))["faults"]) == count
        return cluster.calls

    assert calls(1) == calls(30)


def test_a_failed_maintenance_is_the_one_problem_of_its_machine():
    machine = make_machine("a", ready=False)
    failed = MaintenanceNote(found=Found.ON, was_cordoned=False, holder=Holder("laptop", 1), failure="it did not boot")
    put_note(machine.node, failed)
    [problem] = problems(machine)
    assert problem.startswith("Its maintenance failed: it did not boot. Run the maintain playbook again")


@pytest.mark.parametrize("fix", ["", "Hand it back."])
def test_the_repair_of_a_machine_that_never_sleeps(fix):
    note = record.Note("repair", says="It was rebooted for XID 79.", fix=fix)
    state = record.Record(power=record.Power(), phase=record.Phase.CLOSED, managed=True, sleeps=False, notes=(note,))
    marks = {"labels": {names.MAY_REPAIR_LABEL: "true"}, "annotations": {names.POWER_STATE_ANNOTATION: encode(state)}}
    found = status(make_site([make_machine("a", **marks)]))
    [row] = found["machines"]
    assert (row["power"], row["stays_awake"]) == ("closed", "it is enrolled for repair only")
    assert found["report"].endswith(f"{'Problems' if fix else 'Repairs'}:\n- a: {note.says} {fix}".rstrip())


def test_a_machine_that_a_repair_has_closed_is_not_taken_for_one_that_is_off():
    closed = Claim("repair", Want.CLOSED, "it needs a person", lasting=True)
    state = record.Record(power=record.Power(), phase=record.Phase.CLOSED, managed=True, claims=(closed,))
    marks = {
        "annotations": {names.POWER_STATE_ANNOTATION: encode(state)},
        "taints": [{"key": names.AUTOSCALER_HARD_TAINT, "effect": "NoSchedule"}],
    }
    assert problems(faulty_machine("a", "True", **marks), remembered("a")) == [f"GPUUnavailable: {XID_79}"]
