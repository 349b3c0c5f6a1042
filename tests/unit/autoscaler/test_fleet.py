import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils import names
from ansible_collections.metalwake.k8s.services.autoscaler import record
from ansible_collections.metalwake.k8s.services.autoscaler.fleet import NotDrained, Refusal
from ansible_collections.metalwake.k8s.services.autoscaler.record import Failure, Phase
from ansible_collections.metalwake.k8s.services.autoscaler.summary import summarize
from ansible_collections.metalwake.k8s.services.autoscaler.view import SCALE_DOWN_DISABLED
from tests.autoscaler_world import GPU, SOFT, STEP, UNREACHABLE, World


def reach(box, phase):
    box.world.run_until(lambda: box.state.phase is phase)
    box.world.write()
    box.world.watch()


def one(**options):
    world = World(1, **options)
    return world, world.boxes["m0"]


def cycle(world, box):
    world.release(box)
    reach(box, Phase.ASLEEP)
    world.increase()
    reach(box, Phase.ON)


def test_the_taint_stays_until_the_gpu_is_advertised():
    world, box = one()
    world.increase()
    world.run_until(lambda: box.ready)
    assert (box.tainted(), box.node["status"]["allocatable"][GPU]) == (True, "0")
    reach(box, Phase.ON)
    assert (box.tainted(), box.node["status"]["allocatable"][GPU]) == (False, "1")
    assert 30 <= box.state.boot_seconds <= 30 + 2 * STEP


def test_a_machine_whose_gpu_never_appears_is_used_and_reported():
    world, box = one()
    box.plugin_broken = True
    world.increase()
    reach(box, Phase.ON)
    assert not box.tainted()
    assert GPU in summarize(box.node).problem
    box.plugin_broken = False
    world.run(2 * STEP)
    assert not summarize(box.node).problem


def test_a_wake_during_a_power_off_waits_for_it_and_ignores_the_stale_ready():
    world, box = one(on=True)
    world.release(box)
    world.run_until(lambda: box.power_offs)
    world.increase()
    world.restart_autoscaler()
    assert (len(world.pool.counted), box.tainted()) == (1, True)
    reach(box, Phase.WAKING)
    world.restart_autoscaler()
    assert (box.ready, box.tainted()) == (True, True)
    reach(box, Phase.ON)
    assert (box.boots, box.node["status"]["nodeInfo"]["bootID"]) == (1, "boot-1")


def test_a_wake_before_the_power_off_just_keeps_the_machine():
    world, box = one(on=True)
    world.release(box)
    world.increase()
    world.run(60)
    assert (box.state.phase, box.power_offs, box.tainted()) == (Phase.ON, 0, False)


def test_a_spare_stands_in_for_a_machine_that_does_not_boot():
    world = World(2)
    broken, spare = world
    broken.will_not_boot = True
    world.increase()
    world.run_until(lambda: len(world.pool.counted) != 1 or spare.state.phase is Phase.ON)
    assert (broken.state.phase, spare.state.phase, world.pool.max_size) == (Phase.QUARANTINED, Phase.ON, 1)
    reach(broken, Phase.ASLEEP)
    assert world.pool.max_size == 2


def test_machines_that_boot_slower_than_the_timeout_do_not_wake_the_whole_group():
    world = World(5, timing={"boot": 100})
    for box in world:
        box.boot_seconds = 130
    world.increase()
    world.run(800)
    assert [box.boots for box in world] == [1, 1, 0, 0, 0]


def test_without_a_spare_the_failure_is_counted_until_the_autoscaler_has_heard():
    world, box = one()
    box.will_not_boot = True
    world.increase()
    reach(box, Phase.FAILED)
    assert len(world.pool.counted) == 1
    world.release(box, taint=False)
    assert (box.state.phase, len(world.pool.counted)) == (Phase.QUARANTINED, 0)


def test_an_outage_is_no_failed_boot():
    world = World(2)
    world.increase()
    world.api_up = False
    world.run(1000)
    world.api_up = True
    world.run(60)
    assert [box.state.phase for box in world] == [Phase.ON, Phase.ASLEEP]


@pytest.mark.parametrize("name", ["m0", "m1"])
@pytest.mark.parametrize("fault", ["will_not_stop", "unreachable"])
def test_a_machine_that_will_not_power_off_is_never_counted_as_off(name, fault):
    world = World(2, on=True)
    box = world.boxes[name]
    world.release(box)
    reach(box, Phase.STOPPING)
    setattr(box, fault, True)
    world.run_until(lambda: box.state.phase is not Phase.STOPPING)
    world.run(STEP)
    assert (box.state.phase, box.state.failure, box.tainted()) == (Phase.ON, Failure.POWER_OFF, False)
    assert box.annotations[SCALE_DOWN_DISABLED] == "true"


def test_a_dead_bmc_is_named_by_its_own_error_throughout():
    world = World(2, on=True)
    box = world.boxes["m1"]
    box.unreachable = True
    world.release(box)
    world.run_until(lambda: box.state.obstacle == "no answer")
    world.run_until(lambda: box.state.obstacle != "no answer")
    assert box.state.reason.endswith("(no answer)")


def test_a_hold_is_found_before_the_drain_and_dropped_when_it_ends():
    world, box = one(on=True)
    box.login = True
    box.taint(SOFT)
    world.run(2 * STEP)
    assert box.annotations[SCALE_DOWN_DISABLED] == "true"
    assert "logged in" in summarize(box.node).stays_awake
    with pytest.raises(Refusal, match="logged in"):
        world.release(box)
    box.login = False
    world.run(70)
    assert box.annotations.keys() == {record.ANNOTATION}


def test_each_refusal_keeps_the_autoscaler_away_for_twice_as_long():
    world, box = one(on=True)
    box.work = True
    pauses = []
    for _drain in range(3):
        world.release(box)
        reach(box, Phase.ON)
        assert "default/job" in summarize(box.node).stays_awake
        began = world.now
        world.run_until(lambda: SCALE_DOWN_DISABLED not in box.annotations)
        pauses.append(round((world.now - began) / 600))
    assert pauses == [1, 2, 4]


def test_an_admins_own_scale_down_annotation_outlives_a_hold():
    world, box = one(on=True)
    box.annotations.update({SCALE_DOWN_DISABLED: "true", names.KEEP_AWAKE_ANNOTATION: "backup"})
    world.run(2 * STEP)
    del box.annotations[names.KEEP_AWAKE_ANNOTATION]
    world.run(2 * STEP)
    assert box.annotations[SCALE_DOWN_DISABLED] == "true"


@pytest.mark.parametrize("kubelet_broken", [False, True])
def test_a_running_machine_without_the_deletion_taint_is_refused(kubelet_broken):
    world, box = one(on=True)
    box.kubelet_broken = kubelet_broken
    world.run(60)
    with pytest.raises(NotDrained):
        world.release(box, taint=False)


def test_a_taint_that_is_about_to_be_lifted_is_no_proof_of_a_drain():
    world, box = one(on=True)
    world.release(box)
    world.increase()
    with pytest.raises(NotDrained):
        world.release(box, taint=False)


def test_a_release_is_all_or_nothing_and_respects_the_minimum():
    world = World(2, on=True, group={"minSize": 1})
    for box in world:
        box.taint()
    world.watch()
    with pytest.raises(Refusal, match="minSize"):
        world.fleet.release(world.pool, world.pool.members, world.now)
    assert len(world.pool.counted) == 2


def test_a_control_plane_node_is_never_released():
    world, box = one(on=True)
    box.node["metadata"]["labels"]["node-role.kubernetes.io/control-plane"] = ""
    with pytest.raises(Refusal, match="control-plane"):
        world.release(box)


def test_an_admins_cordon_and_taint_survive_a_sleep():
    world, box = one(on=True)
    box.node["spec"]["unschedulable"] = True
    box.taint("example.com/reserved")
    world.run(STEP)
    world.release(box)
    reach(box, Phase.ASLEEP)
    world.restart()
    world.run(60)
    assert world.pool.max_size == 0
    box.switch(True)
    reach(box, Phase.ON)
    assert box.node["spec"]["unschedulable"]
    assert [taint["key"] for taint in box.node["spec"]["taints"]] == ["example.com/reserved"]


def test_the_autoscalers_cordon_is_lifted():
    world, box = one(on=True)
    box.node["spec"]["unschedulable"] = True
    cycle(world, box)
    assert not box.node["spec"]["unschedulable"]


def test_a_cordon_that_an_admin_sets_during_the_drain_is_kept():
    world, box = one(on=True)
    box.taint()
    world.run(STEP)
    box.node["spec"]["unschedulable"] = True
    world.release(box)
    reach(box, Phase.ASLEEP)
    box.switch(True)
    reach(box, Phase.ON)
    assert box.node["spec"]["unschedulable"]


def test_a_death_is_noticed_and_the_machine_is_woken_last():
    world = World(2, on=True)
    dead, other = world
    dead.switch(False)
    world.release(other)
    reach(dead, Phase.ASLEEP)
    assert summarize(dead.node).problem
    world.increase()
    assert other.state.upcoming


def test_an_abandoned_deletion_taint_is_lifted():
    world, box = one(on=True)
    box.taint()
    world.run(600)
    assert box.tainted()
    world.run_until(lambda: not box.tainted())


def test_wear_is_spread():
    world = World(3)
    for _round in range(6):
        world.increase()
        box = next(box for box in world if box.state.upcoming)
        reach(box, Phase.ON)
        world.release(box)
        reach(box, Phase.ASLEEP)
        world.restart()
        world.run(STEP)
    assert [box.boots for box in world] == [2, 2, 2]


def test_a_machine_with_a_gpu_fault_is_woken_last():
    world = World(2)
    faulty, healthy = world
    faulty.taint(names.GPU_FAULT_TAINT)
    world.run(STEP)
    world.increase()
    assert (faulty.state.upcoming, healthy.state.upcoming) == (False, True)


def test_wakes_are_staggered():
    world = World(3, timing={"stagger": 20})
    world.increase(3)
    world.work()
    world.run(100)
    first, second, third = (box.switched_at for box in world)
    assert min(second - first, third - second) >= 20


def test_a_decrease_cancels_only_what_has_not_arrived():
    world = World(2)
    quick, slow = world
    slow.packets_to_lose = 1000
    world.increase(2)
    world.run_until(lambda: quick.ready)
    world.fleet.decrease(world.pool, 2, world.now)
    world.run(60)
    assert (quick.state.phase, slow.state.phase) == (Phase.ON, Phase.ASLEEP)


def test_a_dry_run_says_what_it_would_do():
    world, box = one(dryRun=True)
    with pytest.raises(Refusal, match="Dry run"):
        world.increase()
    world.run(60)
    assert (box.boots, world.dry_run_notices) == (0, [("m0", "wake it for Cluster Autoscaler")])


@pytest.mark.parametrize(("text", "cure"), [('{"version": 2, "phase": "new"}', "Upgrade"), ("{", "Remove")])
def test_a_record_that_cannot_be_read_leaves_the_machine_alone(text, cure):
    world, box = one(on=True)
    box.annotations[record.ANNOTATION] = text
    world.run(60)
    with pytest.raises(Refusal, match=cure):
        world.release(box)
    assert (box.annotations[record.ANNOTATION], world.pool.max_size) == (text, 0)
    assert cure in summarize(box.node).cure


def test_a_woken_machine_does_not_wait_for_the_node_controller():
    world, box = one()
    box.controller_lag = 1000
    world.run(STEP)
    box.taint(UNREACHABLE, effect="NoExecute")
    world.increase()
    world.run_until(lambda: not box.tainted(), limit=100)
    assert (box.ready, box.node["spec"]["taints"]) == (True, [])


def test_a_machine_that_is_handed_back_while_not_ready_keeps_the_taint_of_kubernetes():
    world, box = one(on=True)
    box.kubelet_broken = box.will_not_stop = True
    world.run_until(lambda: box.tainted(UNREACHABLE))
    box.controller_lag = 10_000
    world.release(box)
    world.run_until(lambda: not box.tainted())
    assert (box.state.phase, box.tainted(UNREACHABLE)) == (Phase.LOST, True)


def test_a_node_that_cannot_be_written_does_not_swallow_later_requests():
    world = World(2)
    world.increase()
    world.run(STEP)
    world.write = lambda: None
    world.restart_autoscaler()
    world.run(600)
    world.increase()
    world.run(STEP)
    assert [box.boots for box in world] == [1, 1]
