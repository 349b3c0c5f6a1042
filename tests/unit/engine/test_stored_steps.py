"""A step is stored before it is taken, and its time is counted across restarts and outages."""

import itertools

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.engine.summary import summarize
from ansible_collections.metalwake.k8s.plugins.module_utils.names import POWER_STATE_ANNOTATION
from ansible_collections.metalwake.k8s.services.autoscaler.groups import RequestDenied
from lab.simulation.world import STEP
from tests.engine_support import Scenario, one


def test_no_packet_leaves_before_its_wake_is_stored():
    world, box = one(timing={"boot": 100})
    world.api.unwritable.add(box.name)
    world.increase()
    world.run(50)
    assert (box.boots, world.phase(box)) == (0, "asleep")
    world.api.unwritable.clear()
    world.reach(box, "on")


def test_a_wake_that_cannot_be_stored_fails_over_to_a_spare():
    world = Scenario(2, timing={"boot": 100})
    world.api.unwritable.add("m0")
    world.increase()
    world.reach(world.boxes["m1"], "on")
    assert "cannot be stored" in world.member(world.boxes["m0"]).record.problem


def test_no_power_off_leaves_before_it_is_stored():
    world, box = one(on=True)
    world.release(box)
    world.api.unwritable.add(box.name)
    world.run(100)
    assert (box.power_offs, world.phase(box)) == (0, "checking")


def test_a_machine_without_a_node_has_its_wake_stored_too():
    world, box = one()
    world.api.delete("nodes", box.name)
    world.run(STEP)
    box.faults.packets_to_lose = 3
    world.increase()
    world.restart()
    world.reach(box, "on")
    assert (world.stored(box).wakes, world.api.objects["leases"]) == (1, {})


def test_an_outage_is_no_failed_boot():
    world = Scenario(2)
    world.increase()
    world.api.up = False
    world.run(1000)
    world.api.up = True
    world.run(60)
    assert [world.phase(box) for box in world] == ["on", "asleep"]


@pytest.mark.parametrize("interruption", ["the watch breaks", "the service restarts"])
@pytest.mark.parametrize(("fault", "phase"), [("will_not_boot", "waking"), ("will_not_stop", "stopping")])
def test_short_breaks_do_not_restart_a_timeout(interruption, fault, phase):
    world, box = one(on=phase == "stopping", timing={"boot": 100, "powerOff": 100})
    setattr(box.faults, fault, True)
    world.release(box) if box.on else world.increase()
    world.reach(box, phase)
    for _break in range(8):
        world.restart() if "restarts" in interruption else world.fleet.disconnect(world.now)
        world.run(30)
    assert "within 100 s" in world.problem(box)


@pytest.mark.parametrize("interruption", [None, "restart", "long restart", "outage"])
def test_the_stagger_holds(interruption):
    world = Scenario(4, timing={"stagger": 20})
    world.increase(4)
    world.run(STEP)
    if interruption:
        world.service_runs, world.api.up = interruption == "outage", interruption != "outage"
        world.run(STEP if interruption == "restart" else 200)
        world.service_runs = world.api.up = True
        if interruption != "outage":
            world.restart()
    world.run(200)
    starts = sorted(box.switched_at for box in world if box.on)
    assert len(starts) == 4
    assert min(later - earlier for earlier, later in itertools.pairwise(starts)) >= 20


def test_waiting_for_its_turn_is_no_failed_boot():
    world = Scenario(4, timing={"stagger": 100, "boot": 60})
    world.increase(4)
    world.run(400)
    assert [(world.phase(box), world.stored(box).boot_seconds < 60) for box in world] == [("on", True)] * 4


@pytest.mark.parametrize(("text", "fix"), [('{"version": 3, "phase": "new"}', "Upgrade"), ("{", "Remove")])
def test_a_record_that_cannot_be_read_leaves_the_machine_alone(text, fix):
    world, box = one(on=True)
    box.annotate(POWER_STATE_ANNOTATION, text)
    world.run(60)
    with pytest.raises(RequestDenied, match=fix):
        world.release(box)
    assert (box.annotations[POWER_STATE_ANNOTATION], world.pool.max_size) == (text, 0)
    assert fix in summarize(box.node).fix


@pytest.mark.parametrize("restart", ["never", "before the removal", "after the removal"])
def test_a_machine_takes_pods_once_its_damaged_record_is_removed(restart):
    world, box = one()
    box.annotate(POWER_STATE_ANNOTATION, "{")
    box.switch(True)
    if restart == "before the removal":
        world.restart()
    world.run(100)
    assert box.tainted()
    box.annotate(POWER_STATE_ANNOTATION, None)
    if restart == "after the removal":
        world.restart()
    world.run_until(lambda: box.open_to_pods, limit=45 if restart == "after the removal" else 2 * STEP)


def test_a_write_that_fails_in_an_unforeseen_way_is_made_again(monkeypatch):
    world, box = one()
    with monkeypatch.context() as broken:
        broken.setattr(world.api, "answer", lambda *arguments: int("<html>"))
        world.increase()
    world.reach(box, "on")


@pytest.mark.parametrize("turns", range(4))
def test_a_sign_of_life_from_before_a_damaged_record_does_not_reopen_a_machine_that_went_off(turns):
    world, box = one(on=True, timing={"powerOff": 40})
    world.release(box)
    world.run_until(lambda: box.power_offs)
    world.run(turns * STEP)
    box.annotate(POWER_STATE_ANNOTATION, "{")
    world.run(45 - turns * STEP)
    box.annotate(POWER_STATE_ANNOTATION, None)
    world.reach(box, "asleep", 120)
