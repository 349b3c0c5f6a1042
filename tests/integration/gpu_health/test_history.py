"""The fault history on a real API server."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import CONFIG_MAP, EVENT, NODE, POD
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.plugins.module_utils.gpu_health.faults import MOST_FAULTS
from ansible_collections.metalwake.k8s.plugins.module_utils.gpu_health.history import KEY, FaultHistory, config_map_name
from ansible_collections.metalwake.k8s.plugins.module_utils.names import FAULTS_LABEL

XID_79 = "Check the driver, or reboot. GPU 0000:01:00 (GPU-a): XID 79"
START = 1_700_000_000


@pytest.fixture
def history(cluster, namespace):
    return FaultHistory(cluster, namespace)


@pytest.fixture
def report(cluster, node):
    """Does the kubelet's and the detector's writes, and returns the Node."""

    def write(status, message=XID_79, at=0, boot="first"):
        since = f"{datetime.fromtimestamp(START + at, UTC):%Y-%m-%dT%H:%M:%SZ}"
        shown = {"type": "GPUUnavailable", "status": status, "message": message, "lastTransitionTime": since}
        body = {"status": {"conditions": [shown], "nodeInfo": {"bootID": boot}}}
        path = NODE.path(node, subresource="status")
        return cluster.request("PATCH", path, body=body, content_type="application/strategic-merge-patch+json")

    return write


def events(cluster, node):
    return [event["message"] for event in cluster.list(EVENT, "default", fields=f"involvedObject.name={node}")]


def add_pod(cluster, namespace, node, name, limits):
    container = {"name": "c", "image": "none", "resources": {"limits": limits}}
    spec = {"nodeName": node, "containers": [container], "automountServiceAccountToken": False}
    cluster.create(POD, {"metadata": {"name": name}, "spec": spec}, namespace)


def test_racing_writers_record_and_announce_a_fault_once(cluster, namespace, node, history, report):
    add_pod(cluster, namespace, node, "training", {"nvidia.com/gpu": "1"})
    add_pod(cluster, namespace, node, "web", {})
    faulty = report("True")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda late: history.note(faulty, START + late), range(4)))
    [fault] = history.read_all()[node]
    assert (fault.time, fault.gpu, fault.uuid, fault.cause) == (START, "0000:01:00", "GPU-a", "XID 79")
    assert fault.pods == [f"{namespace}/training"]
    assert "no metalwake-gpu-health pod" in fault.no_evidence
    assert events(cluster, node) == [f"GPUUnavailable of GPU 0000:01:00: XID 79. Affected pods: {namespace}/training."]
    stored = cluster.get(CONFIG_MAP, config_map_name(node), namespace)
    history.note(faulty, START + 9)
    assert cluster.get(CONFIG_MAP, config_map_name(node), namespace) == stored


def test_a_fault_stands_until_a_clean_boot_and_outlives_its_node(cluster, node, history, report):
    history.note(report("False"), START)
    assert history.read_all() == {}
    faulty = report("True")
    history.note(faulty, START)
    for later in (report("True", boot="second"), report("Unknown", at=50, boot="second")):
        history.note(later, START + 50)
        assert [fault.is_open for fault in history.read_all()[node]] == [True]
    history.note(report("False", at=60, boot="second"), START + 60)
    history.note(faulty, START + 61)
    cluster.delete(NODE, node)
    assert [(fault.ended, fault.ending) for fault in history.read_all()[node]] == [(START + 60, "gone after a reboot")]


def test_a_repairs_outcome_covers_the_faults_of_its_time(cluster, node, history, report):
    history.note(report("True"), START)
    history.note(report("False", at=1), START + 1)
    history.note(report("True", at=10), START + 10)
    again = report("True", at=20, boot="second")
    history.note(again, START + 20)
    for _ in range(2):
        history.add(again, "unreachable", "Not Ready for 5 minutes", START + 21)
    history.set_outcome(node, "needs a person", since=START + 11, now=START + 30)
    history.note(report("False", at=40, boot="second"), START + 40)
    assert [(fault.ended - START, fault.ending, fault.outcome) for fault in history.read_all()[node]] == [
        (1, "ended without a reboot", ""),
        (20, "came back after a reboot", "needs a person"),
        (40, "ended without a reboot", "needs a person"),
        (30, "", "needs a person"),
    ]
    assert len(events(cluster, node)) == 4


def test_old_faults_make_room_but_not_one_that_stands(node, history, report):
    faulty = report("True")
    history.note(faulty, START)
    for count in range(MOST_FAULTS + 1):
        history.add(faulty, "unreachable", "x" * 9999, START + count)
        history.set_outcome(node, "repaired", START + count, START + count)
    faults = history.read_all()[node]
    assert [fault.number for fault in faults] == [1, *range(4, MOST_FAULTS + 3)]
    assert len(faults[-1].cause) == 500


@pytest.mark.parametrize(("text", "words"), [("{", "damaged"), (json.dumps({"format": 2}), "newer Metalwake")])
def test_a_damaged_record_is_begun_anew_and_a_newer_one_is_kept(cluster, namespace, node, history, report, text, words):
    metadata = {"name": config_map_name(node), "labels": {FAULTS_LABEL: "true"}}
    cluster.create(CONFIG_MAP, {"metadata": metadata, "data": {KEY: text}}, namespace)
    errors = []
    assert history.read_all(errors.append) == {}
    assert words in str(errors[0])
    if words == "damaged":
        history.note(report("True"), time.time())
        assert len(history.read_all()[node]) == 1
    else:
        with pytest.raises(MetalwakeError, match=words):
            history.note(report("True"), time.time())
