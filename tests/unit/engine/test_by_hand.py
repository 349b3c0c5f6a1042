"""`wake` and `shutdown` on the engine: beside the service, and without one."""

import json
from contextlib import suppress

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.engine.module_run import TakenOver
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.record import Step
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.shutdown import NotSeenOff, OutOfReach, StaysOn
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.wake import NotUp
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.plugins.module_utils.names import POWER_STATE_ANNOTATION, SHUT_DOWN_ANNOTATION
from ansible_collections.metalwake.k8s.services.autoscaler.groups import RequestDenied
from lab.simulation.person import Killed, Person
from lab.simulation.world import STEP
from tests.engine_support import one, with_and_without_bmc

either_kind = pytest.mark.parametrize("name", ["m0", "m1"])


def no_service(world):
    world.service_runs = False


def marks(box):
    return box.annotations, box.node["spec"]


def once(act):
    """Something that happens the first time that a module waits."""
    acts = [act]
    return lambda: acts and acts.pop()()


@pytest.mark.parametrize("admins_cordon", [False, True])
def test_without_a_service_even_a_repeated_shutdown_is_undone_exactly(admins_cordon):
    world, box = one(on=True, prepare=no_service)
    box.taint("example.com/theirs", cordon=admins_cordon)
    world.api.pods[box.name] = "web"
    before = marks(box)
    assert [world.person.shut_down(box), world.person.shut_down(box)] == [False, True]
    assert (box.on, box.node["spec"]["unschedulable"], box.tainted()) == (False, True, False)
    assert world.person.wake(box)
    world.run(60)
    assert (marks(box), world.api.objects["leases"]) == (before, {})


def test_a_mark_written_by_hand_owns_no_cordon():
    world, box = one(on=True, prepare=no_service)
    box.edit({"metadata": {"annotations": {SHUT_DOWN_ANNOTATION: "true"}}, "spec": {"unschedulable": True}})
    assert not world.person.wake(box)
    assert (box.node["spec"]["unschedulable"], box.annotations) == (True, {})


def test_a_newer_mark_is_refused():
    world, box = one(on=True, prepare=no_service)
    box.annotate(SHUT_DOWN_ANNOTATION, '{"version": 2}')
    with pytest.raises(MetalwakeError, match="newer Metalwake"):
        world.person.wake(box)


@pytest.mark.parametrize("marked_by", ["the module", "kubectl"])
@pytest.mark.parametrize("restart", [False, True])
def test_a_shutdown_outlives_the_node(marked_by, restart):
    world, box = one()
    world.person.shut_down(box) if marked_by == "the module" else box.annotate(SHUT_DOWN_ANNOTATION, "yes")
    world.run(2 * STEP)
    world.api.delete("nodes", box.name)
    if restart:
        world.restart()
    world.run(60)
    with pytest.raises(RequestDenied):
        world.increase()
    box.switch(True)
    world.run(100)
    assert (box.ready, box.open_to_pods, world.phase(box)) == (True, False, "shut-down")
    assert "but it is running" in world.problem(box)
    world.person.wake(box)
    world.run_until(lambda: box.open_to_pods, limit=2 * STEP)
    assert world.api.objects["leases"] == {}


def test_wake_brings_back_a_machine_whose_node_was_deleted():
    world, box = one(on=True)
    world.person.shut_down(box)
    world.api.delete("nodes", box.name)
    world.run(2 * STEP)
    assert world.person.wake(box)
    world.run_until(lambda: box.open_to_pods, limit=60)


def test_removing_the_mark_by_hand_ends_the_shutdown():
    world, box = one(on=True)
    world.person.shut_down(box)
    box.edit({"metadata": {"annotations": {SHUT_DOWN_ANNOTATION: None}}, "spec": {"unschedulable": None}})
    world.run(2 * STEP)
    assert (world.phase(box), world.pool.max_size, world.api.objects["leases"]) == ("asleep", 1, {})


@either_kind
@pytest.mark.parametrize("woken_by", ["the service", "wake"])
@pytest.mark.parametrize("seconds", [0, STEP, 3 * STEP])
def test_a_machine_that_is_starting_ends_off_and_stays_off(name, woken_by, seconds):
    world, box = with_and_without_bmc(name, prepare=no_service if woken_by == "wake" else None)
    box.boot_seconds = 80
    world.person.wake(box, None) if woken_by == "wake" else (world.increase(), world.work())
    world.run(seconds)
    assert world.person.shut_down(box) is False
    world.run(700)
    assert (box.on, box.boots, world.phase(box)) == (False, 1, "shut-down")


def test_a_machine_that_may_still_start_is_not_called_off_but_is_kept_from_the_autoscaler():
    world, box = one()
    box.boot_seconds = 300
    world.increase()
    world.run(2 * STEP)
    with pytest.raises(NotSeenOff):
        world.person.shut_down(box)
    world.run(400)
    assert (box.on, box.open_to_pods) == (True, False)
    assert "but it is running" in world.problem(box)


def test_a_running_machine_that_does_not_let_us_in_is_not_even_cordoned():
    world, box = one(on=True)
    box.firewalled, before = True, box.node
    with pytest.raises(OutOfReach):
        world.person.shut_down(box)
    assert box.node is before


def test_a_refused_shutdown_leaves_the_machine_as_it_was():
    world, box = one(on=True)
    box.faults.login = True
    with pytest.raises(StaysOn, match=r"logged in .* as it was"):
        world.person.shut_down(box)
    world.run(STEP)
    assert (box.open_to_pods, box.annotations.keys(), world.problem(box)) == (True, {POWER_STATE_ANNOTATION}, "")


def test_an_uncordon_during_the_drain_stops_the_shutdown():
    world, box = one(on=True)
    world.api.pods[box.name] = "web"
    world.person.meanwhile = once(lambda: box.edit({"spec": {"unschedulable": None}}))
    with pytest.raises(StaysOn, match="uncordoned"):
        world.person.shut_down(box)
    assert box.power_offs == 0


def test_an_outage_during_the_drain_stops_the_shutdown():
    world, box = one(on=True)
    world.api.pods[box.name] = "web"
    world.person.meanwhile = once(lambda: setattr(world.api, "up", False))
    with pytest.raises(StaysOn, match="still cordoned"):
        world.person.shut_down(box)
    assert box.power_offs == 0


def test_an_outage_after_the_power_off_does_not_undo_it():
    world, box = one(on=True)
    world.person.meanwhile = lambda: setattr(world.api, "up", not box.power_offs)
    world.person.shut_down(box)
    world.api.up = True
    world.reach(box, "shut-down", limit=200)


@pytest.mark.parametrize("prepare", [None, no_service])
def test_a_wake_that_does_not_wait_keeps_pods_away_until_the_boot(prepare):
    world, box = one(on=True, prepare=prepare)
    world.person.shut_down(box)
    assert box.ready
    world.person.wake(box, None)
    while not box.on_the_network:
        assert not box.open_to_pods
        assert world.phase(box) == "waking"
        world.run(STEP)
    world.run_until(lambda: box.open_to_pods, limit=30)


def test_wake_does_not_take_a_machine_that_is_going_off_for_one_that_is_up():
    world, box = one(on=True)
    world.release(box)
    world.run_until(lambda: box.power_offs)
    assert world.person.wake(box)
    assert box.boots == 1


def test_a_wake_that_fails_leaves_the_shutdown_standing():
    world, box = one(on=True)
    world.person.shut_down(box)
    box.faults.will_not_boot = True
    with pytest.raises(NotUp):
        world.person.wake(box, 30)
    world.run(STEP)
    assert (world.phase(box), world.pool.max_size) == ("shut-down", 0)


def test_the_service_does_not_carry_on_the_shutdown_of_a_killed_module():
    for calls in range(1, 60):
        world, box = one(on=True)
        world.person.calls_left = calls
        try:
            world.person.shut_down(box)
        except Killed:
            sent = box.power_offs
            world.run(600)
            assert (box.power_offs, world.stored(box).runner) == (sent, "")
            Person(world).wake(box)
            world.run_until(lambda box=box: box.open_to_pods, limit=60)
        else:
            assert calls > 8
            return
    pytest.fail("The module never ran to its end.")


def test_a_wake_that_does_not_wait_outlasts_the_power_off_of_a_killed_module():
    left_going_off = 0
    for calls in range(1, 20):
        world, box = one(on=True)
        world.person.calls_left = calls
        with suppress(Killed):
            world.person.shut_down(box)
        stored = world.stored(box)
        left_going_off += stored.step is Step.POWER_OFF
        Person(world).wake(box, None)
        world.run_until(lambda box=box: box.open_to_pods, limit=300)
    assert left_going_off


def test_the_later_of_two_modules_wins():
    world, box = one()
    box.faults.packets_to_lose = 1000
    world.config.timing.boot = 20

    def shut_down_meanwhile():
        with pytest.raises(NotSeenOff):
            Person(world).shut_down(box)

    world.person.meanwhile = once(shut_down_meanwhile)
    with pytest.raises(TakenOver):
        world.person.wake(box)
    assert world.phase(box) == "shut-down"


def test_a_service_whose_watch_hangs_does_not_wake_what_was_shut_down_meanwhile():
    world, box = one()
    box.faults.packets_to_lose = 2
    world.increase()
    world.watch_hangs = True
    world.run(4 * STEP)
    world.person.shut_down(box)
    world.run(200)
    assert not box.on


@pytest.mark.parametrize("text", [json.dumps({"version": 1, "phase": "on"}), "{"])
def test_the_record_of_an_older_service_or_a_damaged_one_is_not_touched(text):
    world, box = one(on=True, prepare=no_service)
    box.annotate(POWER_STATE_ANNOTATION, text)
    before = marks(box)
    world.person.shut_down(box)
    assert box.annotations == {POWER_STATE_ANNOTATION: text, SHUT_DOWN_ANNOTATION: '{"version": 1, "cordoned": true}'}
    world.person.wake(box)
    world.run(60)
    assert marks(box) == before


@either_kind
@pytest.mark.parametrize("prepare", [None, no_service])
def test_a_machine_that_was_stored_as_off_and_then_started_is_really_shut_down(name, prepare):
    world, box = with_and_without_bmc(name, on=True, prepare=prepare)
    world.person.shut_down(box)
    world.run(60)
    world.service_runs, box.faults.kubelet_broken = False, True
    box.switch(True)
    world.run(30)
    assert (world.person.shut_down(box), box.power_offs, box.on) == (False, 2, False)


@pytest.mark.parametrize("prepare", [None, no_service])
def test_a_bmc_that_says_off_is_believed_over_what_is_stored_and_a_ready_node(prepare):
    world, box = with_and_without_bmc("m1", on=True, prepare=prepare)
    box.faults.will_not_stop = True
    with pytest.raises(NotSeenOff):
        world.person.shut_down(box)
    box.switch(False)
    box.annotate(SHUT_DOWN_ANNOTATION, None)
    assert world.person.shut_down(box)
    assert SHUT_DOWN_ANNOTATION in box.annotations


@either_kind
def test_a_repeated_shutdown_only_reads(name):
    world, box = with_and_without_bmc(name, on=True)
    world.person.shut_down(box)
    world.api.unwritable.add(box.name)
    assert world.person.shut_down(box)


def test_a_controller_whose_clock_is_ahead_does_not_cut_the_services_power_off_short():
    world, box = one(on=True)
    world.release(box)
    world.run_until(lambda: box.power_offs)
    world.person.clock_error = 1000
    assert world.person.wake(box)
    assert box.boots == 1


def test_wake_opens_the_machine_to_pods_when_the_service_is_down():
    world, box = one(on=True)
    world.service_runs = False
    world.person.shut_down(box)
    world.person.wake(box)
    world.run(60)
    world.person.wake(box)
    assert box.open_to_pods


@either_kind
def test_a_wake_that_cannot_reach_a_serving_machine_leaves_it_open_to_pods(name):
    world, box = with_and_without_bmc(name, on=True)
    box.firewalled, tainted = True, []
    world.every_step.append(lambda: tainted.append(box.tainted()))
    with pytest.raises(NotUp):
        world.person.wake(box, 60)
    world.run(STEP)
    assert (any(tainted), world.phase(box), world.stored(box).wakes) == (False, "on", 0)


@either_kind
def test_wake_starts_a_machine_that_has_just_lost_power_and_still_shows_ready(name):
    world, box = with_and_without_bmc(name, on=True)
    box.switch(False)
    assert world.person.wake(box)
    world.reach(box, "on", limit=60)


def test_a_wake_that_is_left_to_the_service_gets_the_services_time():
    world, box = one(timing={"boot": 1200})
    box.boot_seconds, world.config.timing.boot = 800, 600
    world.person.wake(box, None)
    world.config.timing.boot = 1200
    assert world.phases_during(box, 900) == {"waking", "on"}


def test_an_old_wake_that_nobody_waited_for_does_not_get_a_running_node_cordoned():
    world, box = one(prepare=no_service)
    world.person.wake(box, None)
    world.run(3600)
    box.firewalled = True
    with pytest.raises(OutOfReach):
        world.person.shut_down(box)


@pytest.mark.parametrize("restart", [False, True])
def test_another_machine_under_the_same_name_does_not_inherit_the_shutdown(restart):
    world, box = one(on=True)
    world.person.shut_down(box)
    world.api.delete("nodes", box.name)
    world.run(2 * STEP)
    world.rules.kept_off.clear()
    world.service_runs = False
    box.switch(True)
    world.run_until(lambda: box.has_node)
    world.api.events.pop()
    box.edit({"status": {"nodeInfo": {"machineID": "new", "systemUUID": "new"}}})
    world.service_runs = True
    if restart:
        world.restart()
    world.run(60)
    assert (box.open_to_pods, world.api.objects["leases"]) == (True, {})


def test_a_mark_that_was_removed_while_no_service_looked_does_not_come_back_from_the_lease():
    world, box = one(on=True, prepare=no_service)
    world.person.shut_down(box)
    world.run(60)
    cleared = dict.fromkeys((SHUT_DOWN_ANNOTATION, POWER_STATE_ANNOTATION))
    box.edit({"metadata": {"annotations": cleared}, "spec": {"unschedulable": None}})
    world.service_runs = True
    world.run(4 * STEP)
    assert (world.phase(box), world.api.objects["leases"]) == ("asleep", {})


def test_beside_an_older_service_an_uncordon_stops_the_shutdown_too():
    world, box = one(on=True, prepare=no_service)
    box.annotate(POWER_STATE_ANNOTATION, json.dumps({"version": 1, "phase": "on"}))
    world.api.pods[box.name] = "web"
    world.person.meanwhile = once(lambda: box.edit({"spec": {"unschedulable": None}}))
    with pytest.raises(StaysOn, match="uncordoned"):
        world.person.shut_down(box)


def test_a_dry_run_does_not_adopt_a_machine_that_a_module_has_marked():
    world, box = one(on=True, dryRun=True)
    world.person.shut_down(box)
    world.run(60)
    assert (box.tainted(), box.node["spec"].get("providerID")) == (False, None)
