"""A container with no probe is ready in the moment before it crashes. The test plays the kubelet and the clock."""

from unittest.mock import Mock

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster import wait
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import POD
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from tests.apply_support import thing

IMAGE = "none.invalid/c"
PROBED = {"readinessProbe": {"exec": {"command": ["true"]}}}


@pytest.fixture
def pauses(sync, cluster, namespace, monkeypatch):
    """How often the wait pauses, if the container restarts during the first `crashes` pauses."""

    def report(restarts):
        status = {
            "phase": "Running",
            "conditions": [{"type": "Ready", "status": "True"}],
            "containerStatuses": [{"name": "c", "image": IMAGE, "ready": True, "restartCount": restarts}],
        }
        cluster.patch(POD, "p", {"status": status}, namespace, subresource="status")

    def run(crashes, **container):
        objects = sync(thing("Pod", "p", spec={"containers": [{"name": "c", "image": IMAGE, **container}]})).objects
        report(0)
        clock = Mock()
        clock.monotonic = lambda: sum(call.args[0] for call in clock.sleep.call_args_list)
        clock.sleep.side_effect = lambda seconds: report(min(crashes, clock.sleep.call_count))
        monkeypatch.setattr(wait, "time", clock)
        wait.wait_until_steady(cluster, objects, 60)
        return clock.sleep.call_count

    return run


@pytest.mark.parametrize(("container", "crashes", "expected"), [({}, 0, 1), ({}, 2, 3), (PROBED, 0, 0)])
def test_it_waits_for_one_pause_without_a_restart(pauses, container, crashes, expected):
    assert pauses(crashes, **container) == expected


def test_a_container_that_keeps_restarting_fails_the_wait(pauses):
    with pytest.raises(MetalwakeError, match="container c of the pod p keeps restarting"):
        pauses(1000)
