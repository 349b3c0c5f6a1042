"""Sleeping and waking for Cluster Autoscaler."""

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils import names
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.record import Failure
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.summary import summarize
from ansible_collections.metalwake.k8s.plugins.module_utils.names import POWER_STATE_ANNOTATION, SCALE_DOWN_DISABLED
from ansible_collections.metalwake.k8s.plugins.module_utils.power.errors import NoAnswer
from ansible_collections.metalwake.k8s.services.autoscaler.groups import NotDrained, RequestDenied, is_upcoming
from lab.simulation.box import GPU, SOFT, UNREACHABLE
from lab.simulation.box_control import BoxControl
from lab.simulation.world import STEP
from tests.engine_support import Scenario, one


def test_the_taint_stays_until_the_gpu_is_advertised():
    world, box = one()
    world.increase()
    world.run_until(lambda: box.ready)
    assert (box.tainted(), box.has_gpu) == (True, False)
    world.reach(box, "on")
    assert (box.tainted(), box.has_gpu) == (False, True)
    assert 30 <= world.stored(box).boot_seconds <= 30 + 2 * STEP


def test_a_machine_whose_gpu_never_appears_is_used_and_reported():
    world, box = one()
    box.faults.plugin_broken = True
    world.increase()
    world.reach(box, "on")
    assert not box.tainted()
    assert GPU in world.problem(box)
    box.faults.plugin_broken = False
    world.run(2 * STEP)
    assert not world.problem(box)


def test_a_wake_during_a_power_off_waits_for_it_and_ignores_the_stale_ready():
    world, box = one(on=True)
    world.release(box)
    world.run_until(lambda: box.power_offs)
    world.increase()
    world.autoscaler.restart()
    assert (len(world.pool.counted), box.tainted()) == (1, True)
    world.reach(box, "waking")
    world.autoscaler.restart()
    assert (box.ready, box.tainted()) == (True, True)
    world.reach(box, "on")
    assert (box.boots, box.node["status"]["nodeInfo"]["bootID"]) == (1, "boot-1")


@pytest.mark.parametrize("phase", ["checking", "stopping"])
def test_a_wake_before_the_power_off_is_sent_just_keeps_the_machine(phase):
    world, box = one(on=True)
    world.release(box)
    while world.phase(box) != phase:
        world.work()
        world.write()
    world.increase()
    world.run(60)
    assert (world.phase(box), box.power_offs, box.tainted()) == ("on", 0, False)


def test_a_spare_stands_in_for_a_machine_that_does_not_boot():
    world = Scenario(2)
    broken, spare = world
    broken.faults.will_not_boot = True
    world.increase()
    world.run_until(lambda: len(world.pool.counted) != 1 or world.phase(spare) == "on")
    assert (world.phase(broken), world.phase(spare), world.pool.max_size) == ("quarantined", "on", 1)
    world.reach(broken, "asleep")
    assert world.pool.max_size == 2


def test_a_restart_between_the_failure_and_its_spare_costs_no_second_spare():
    world = Scenario(3)
    broken = world.boxes["m0"]
    broken.faults.will_not_boot = True
    world.increase()
    world.run(590)
    world.api.unwritable.add("m0")
    world.reach(world.boxes["m1"], "waking")
    world.api.unwritable.clear()
    world.restart()
    world.run(300)
    assert [box.boots for box in world] == [0, 1, 0]


def test_machines_that_boot_slower_than_the_timeout_do_not_wake_the_whole_group():
    world = Scenario(5, timing={"boot": 100})
    for box in world:
        box.boot_seconds = 130
    world.increase()
    world.run(800)
    assert [box.boots for box in world] == [1, 1, 0, 0, 0]


def test_without_a_spare_the_failure_is_counted_until_the_autoscaler_has_heard():
    world, box = one()
    box.faults.will_not_boot = True
    world.increase()
    world.reach(box, "failed")
    assert len(world.pool.counted) == 1
    world.release(box, taint=False)
    assert (world.phase(box), len(world.pool.counted)) == ("quarantined", 0)


@pytest.mark.parametrize("name", ["m0", "m1"])
@pytest.mark.parametrize("fault", ["will_not_stop", "firewalled"])
def test_a_machine_that_will_not_power_off_is_never_counted_as_off(name, fault):
    world = Scenario(2, on=True)
    box = world.boxes[name]
    world.release(box)
    world.reach(box, "stopping")
    setattr(box if fault == "firewalled" else box.faults, fault, True)
    assert "asleep" not in world.phases_during(box, 500)
    assert (world.phase(box), world.stored(box).failure, box.tainted()) == ("on", Failure.POWER_OFF, False)
    assert box.annotations[SCALE_DOWN_DISABLED] == "true"


def test_a_dead_bmc_is_named_by_its_own_error_and_the_machine_is_used_again():
    world = Scenario(2, on=True)
    box = world.boxes["m1"]
    box.faults.bmc_dead = True
    world.release(box)
    world.run_until(lambda: world.problem(box))
    assert world.problem(box).endswith("(its BMC does not answer).")
    world.run(STEP)
    assert box.open_to_pods


@pytest.mark.parametrize("restarts", [False, True])
def test_a_driver_is_told_when_its_power_off_may_already_have_arrived(monkeypatch, restarts):
    """A power button must not be pressed a second time."""
    world, box = one(on=True)
    told = []

    def lose_the_answer(self, *, again):
        told.append(again)
        raise NoAnswer("timed out")

    monkeypatch.setattr(BoxControl, "power_off", lose_the_answer)
    world.release(box)
    world.run_until(lambda: told)
    if restarts:
        world.restart()
    world.run_until(lambda: len(told) > 2)
    assert told[:3] == [False, True, True]


def test_a_machine_that_may_have_gone_off_unseen_gets_no_pods():
    world = Scenario(2, on=True, timing={"powerOff": 30})
    box = world.boxes["m1"]
    world.release(box)
    world.run_until(lambda: box.power_offs)
    box.faults.bmc_dead = True
    world.run_until(lambda: world.problem(box))
    assert (box.on, box.ready, box.tainted()) == (False, True, True)
    assert "neither on nor off" in world.problem(box)


def test_no_power_off_is_sent_so_late_that_pods_could_come_back_before_it_works():
    world, box = one(on=True, timing={"powerOff": 100})
    world.release(box)
    world.reach(box, "stopping")
    world.api.pods[box.name] = "late"
    world.run(90)
    del world.api.pods[box.name]
    world.reach(box, "on")
    assert box.power_offs == 0


def test_a_power_off_is_meant_for_one_boot():
    world, box = one(on=True)
    world.release(box)
    world.reach(box, "stopping")
    world.service_runs = False
    box.reboot()
    world.run(60)
    world.service_runs = True
    world.restart()
    world.reach(box, "on")
    assert box.power_offs == 0


def test_a_hold_is_found_before_the_drain_and_dropped_when_it_ends():
    world, box = one(on=True)
    box.faults.login = True
    box.taint(SOFT)
    world.run(2 * STEP)
    assert box.annotations[SCALE_DOWN_DISABLED] == "true"
    assert "logged in" in summarize(box.node).stays_awake
    with pytest.raises(RequestDenied, match="logged in"):
        world.release(box)
    box.faults.login = False
    world.run(70)
    assert box.annotations.keys() == {POWER_STATE_ANNOTATION}


def test_each_refusal_keeps_the_autoscaler_away_for_twice_as_long():
    world, box = one(on=True)
    world.api.pods[box.name] = "job"
    pauses = []
    for _drain in range(3):
        world.release(box)
        world.reach(box, "on")
        assert "default/job" in summarize(box.node).stays_awake
        began = world.now
        world.run_until(lambda: SCALE_DOWN_DISABLED not in box.annotations)
        pauses.append(round((world.now - began) / 600))
    assert pauses == [1, 2, 4]


def test_an_admins_own_scale_down_annotation_outlives_a_hold():
    world, box = one(on=True)
    box.annotate(SCALE_DOWN_DISABLED, "true")
    box.annotate(names.KEEP_AWAKE_ANNOTATION, "backup")
    world.run(2 * STEP)
    box.annotate(names.KEEP_AWAKE_ANNOTATION, None)
    world.run(2 * STEP)
    assert box.annotations[SCALE_DOWN_DISABLED] == "true"


@pytest.mark.parametrize("kubelet_broken", [False, True])
def test_a_running_machine_without_the_deletion_taint_is_refused(kubelet_broken):
    world, box = one(on=True)
    box.faults.kubelet_broken = kubelet_broken
    world.run(60)
    with pytest.raises(NotDrained):
        world.release(box, taint=False)


def test_a_taint_that_is_about_to_be_lifted_is_no_proof_of_a_drain():
    world, box = one(on=True)
    world.release(box)
    world.groups.increase(world.pool, 1, world.now)
    with pytest.raises(NotDrained):
        world.release(box, taint=False)


def test_a_release_is_all_or_nothing_and_respects_the_minimum():
    world = Scenario(2, on=True, group={"minSize": 1})
    for box in world:
        box.taint()
    world.watch()
    with pytest.raises(RequestDenied, match="minSize"):
        world.groups.release(world.pool, world.pool.members, world.now)
    assert len(world.pool.counted) == 2


@pytest.mark.parametrize("late", [False, True])
def test_a_control_plane_node_is_never_powered_off(late):
    world, box = one(on=True)
    if late:
        world.release(box)
    box.edit({"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}})
    world.run(60)
    with pytest.raises(RequestDenied, match="control-plane"):
        world.release(box)
    assert box.power_offs == 0


def test_an_admins_cordon_and_taint_survive_a_sleep():
    world, box = one(on=True)
    box.taint("example.com/reserved", cordon=True)
    world.run(STEP)
    world.release(box)
    world.reach(box, "asleep")
    world.restart()
    world.run(60)
    assert world.pool.max_size == 0
    box.switch(True)
    world.reach(box, "on")
    assert box.node["spec"]["unschedulable"]
    assert [taint["key"] for taint in box.node["spec"]["taints"]] == ["example.com/reserved"]


def test_the_autoscalers_cordon_is_lifted():
    world, box = one(on=True)
    box.taint(cordon=True)
    world.release(box)
    world.reach(box, "asleep")
    world.increase()
    world.reach(box, "on")
    assert box.open_to_pods


def test_a_cordon_that_an_admin_sets_during_the_drain_is_kept():
    world, box = one(on=True)
    box.taint()
    world.run(STEP)
    box.edit({"spec": {"unschedulable": True}})
    world.release(box)
    world.reach(box, "asleep")
    box.switch(True)
    world.reach(box, "on")
    assert box.node["spec"]["unschedulable"]


def test_an_abandoned_deletion_taint_is_lifted():
    world, box = one(on=True)
    box.taint()
    world.run(600)
    assert box.tainted()
    world.run_until(lambda: not box.tainted())


def test_wear_is_spread():
    world = Scenario(3)
    for _round in range(6):
        world.increase()
        box = next(box for box in world if world.phase(box) == "waking")
        world.reach(box, "on")
        world.release(box)
        world.reach(box, "asleep")
        world.restart()
        world.run(STEP)
    assert [box.boots for box in world] == [2, 2, 2]


def test_a_machine_with_a_gpu_fault_is_woken_last():
    world = Scenario(2)
    faulty, healthy = world
    faulty.taint(names.GPU_FAULT_TAINT)
    world.run(STEP)
    world.increase()
    assert (world.phase(faulty), world.phase(healthy)) == ("asleep", "waking")


def test_a_decrease_cancels_only_what_has_not_arrived():
    world = Scenario(2)
    quick, slow = world
    slow.faults.packets_to_lose = 1000
    world.increase(2)
    world.run_until(lambda: quick.ready)
    world.autoscaler.decrease(2)
    world.run(60)
    assert (world.phase(quick), world.phase(slow)) == ("on", "asleep")


def test_a_dry_run_says_what_it_would_do():
    world, box = one(dryRun=True)
    with pytest.raises(RequestDenied, match="Dry run"):
        world.increase()
    world.run(60)
    assert (box.boots, box.annotations, world.dry_run_notices) == (0, {}, [("m0", "wake it for Cluster Autoscaler")])


def test_a_woken_machine_does_not_wait_for_the_node_controller():
    world, box = one()
    box.controller_lag = 1000
    assert box.tainted(UNREACHABLE)
    world.increase()
    world.run_until(lambda: not box.tainted(), limit=100)
    assert (box.ready, box.node["spec"]["taints"]) == (True, [])


def test_a_machine_that_is_handed_back_while_not_ready_keeps_the_taint_of_kubernetes():
    world, box = one(on=True)
    box.faults.kubelet_broken = box.faults.login = True
    world.run_until(lambda: box.tainted(UNREACHABLE))
    world.release(box)
    world.work()
    world.write()
    assert (world.phase(box), box.tainted(), box.tainted(UNREACHABLE)) == ("lost", False, True)


def test_a_node_that_cannot_be_written_does_not_swallow_later_requests():
    world = Scenario(2)
    world.increase()
    world.run(STEP)
    world.api.unwritable.add("m0")
    world.autoscaler.restart()
    world.run(600)
    world.increase()
    world.run(2 * STEP)
    assert [box.boots for box in world] == [1, 1]


@pytest.mark.parametrize("name", ["m0", "m1"])
def test_a_dead_machine_uses_up_neither_the_maximum_nor_for_long_the_minimum(name):
    def only_one_is_on(world):
        world.boxes[name].on, world.boxes[name].switched_at = True, world.now - 100
        world.boxes[name].live()

    world = Scenario(2, group={"minSize": 1, "maxSize": 1}, prepare=only_one_is_on)
    dead, spare = sorted(world, key=lambda box: box.name != name)
    dead.faults.kubelet_broken = True
    world.reach(dead, "lost")
    world.increase()
    assert is_upcoming(world.member(spare))
    world.run(620)
    assert (world.pool.counted, world.pool.max_size, world.phase(dead)) == ({world.member(spare)}, 1, "lost")
    dead.faults.kubelet_broken = False
    world.run_until(lambda: dead.open_to_pods, limit=30)
