from datetime import UTC, datetime, timedelta

import pytest

from ansible_collections.metalwake.k8s.plugins.plugin_utils.status import status
from lab.samples import make_gpu
from tests.support import EmptyCluster, make_machine, make_site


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
        "metadata": {"name": "p", "namespace": "monitoring", "uid": "p", "creationTimestamp": "2020-01-01T00:00:00Z"},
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
