"""A container with no probe is ready in the moment before it crashes."""

from unittest.mock import Mock

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster import wait
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from tests.support import EmptyCluster


def pod(**container):
    status = {
        "phase": "Running",
        "conditions": [{"type": "Ready", "status": "True"}],
        "containerStatuses": [{"name": "c", "restartCount": 0}],
    }
    spec = {"containers": [{"name": "c", **container}]}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "p", "namespace": "n"},
        "spec": spec,
        "status": status,
    }


def pauses(monkeypatch, pod, crashes):
    """How often the wait pauses, if the container restarts during the first `crashes` pauses."""
    clock = Mock()
    clock.monotonic = lambda: sum(call.args[0] for call in clock.sleep.call_args_list)
    clock.sleep.side_effect = lambda seconds: pod["status"]["containerStatuses"][0].update(
        restartCount=min(crashes, clock.sleep.call_count)
    )
    monkeypatch.setattr(wait, "time", clock)
    wait.wait_until_steady(EmptyCluster(pod), [pod], 60)
    return clock.sleep.call_count


@pytest.mark.parametrize(("container", "crashes", "expected"), [({}, 0, 1), ({}, 2, 3), ({"readinessProbe": {}}, 0, 0)])
def test_it_waits_for_one_pause_without_a_restart(monkeypatch, container, crashes, expected):
    assert pauses(monkeypatch, pod(**container), crashes) == expected


def test_a_container_that_keeps_restarting_fails_the_wait(monkeypatch):
    with pytest.raises(MetalwakeError, match="container c of the pod p keeps restarting"):
        pauses(monkeypatch, pod(), 1000)
