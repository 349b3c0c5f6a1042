"""What the newest Cluster Autoscaler has to be told."""

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.engine.claims import Claim, Want
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.node import view_of
from ansible_collections.metalwake.k8s.plugins.module_utils.names import AUTOSCALER_HARD_TAINT, GPU_FAULT_TAINT
from ansible_collections.metalwake.k8s.services.autoscaler import placeholder_group
from ansible_collections.metalwake.k8s.services.autoscaler.groups import RequestDenied
from lab.samples import make_node
from tests.engine_support import Scenario, one


def for_a_pinned_pod(world, box):
    world.claim(box, Claim("pinned-pod", Want.ON, "a pod is pinned to it"))


def by_its_button(world, box):
    box.switch(True)


def forgotten_in_a_restart(world, box):
    world.increase()
    world.run(5)
    world.autoscaler.restart()


@pytest.mark.parametrize("wake", [for_a_pinned_pod, by_its_button, forgotten_in_a_restart])
@pytest.mark.parametrize("most", [1, 2])
def test_a_machine_that_is_coming_anyway_answers_one_request(wake, most):
    world = Scenario(3, group={"maxSize": most})
    coming = world.boxes["m0" if wake is forgotten_in_a_restart else "m1"]
    coming.boot_seconds = 500
    wake(world, coming)
    world.run_until(lambda: world.pool.counted, 1000)
    assert (world.pool.offered_size, world.pool.next_to_arrive().name) == (most + 1, coming.name)
    world.increase()
    assert (world.pool.counted, world.pool.offered_size) == ({world.member(coming)}, most)
    for _ in range(most - 1):
        world.increase()
    assert len(world.pool.counted) == most
    with pytest.raises(RequestDenied):
        world.increase()


@pytest.mark.parametrize(
    ("gpus", "ready", "taints", "cordoned", "belongs"),
    [
        ("0", False, [AUTOSCALER_HARD_TAINT], False, True),
        ("1", False, [AUTOSCALER_HARD_TAINT], False, False),
        ("0", True, [AUTOSCALER_HARD_TAINT], False, False),
        ("0", True, [AUTOSCALER_HARD_TAINT], True, True),
        ("0", True, [AUTOSCALER_HARD_TAINT, GPU_FAULT_TAINT], False, True),
    ],
)
def test_a_machine_without_a_gpu_gets_a_group_unless_that_could_open_it_to_pods(gpus, ready, taints, cordoned, belongs):
    world, box = one()
    taints = [{"key": key, "effect": "NoSchedule"} for key in taints]
    node = make_node(box.name, ready=ready, taints=taints, allocatable={"nvidia.com/gpu": gpus})
    node["spec"]["unschedulable"] = cordoned
    world.member(box).see(view_of(node))
    assert placeholder_group.belongs(world.fleet, box.name) is belongs


def test_a_node_outside_the_config_gets_a_group_only_while_it_shows_no_gpu():
    world, _box = one()
    for gpus, belongs in (("1", False), ("0", True), ("2", False)):
        world.fleet.observe("other", view_of(make_node("other", allocatable={"amd.com/gpu": gpus})), world.now)
        assert placeholder_group.belongs(world.fleet, "other") is belongs
