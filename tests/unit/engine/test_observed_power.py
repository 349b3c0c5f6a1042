"""A machine is called on or off only for what was seen of it."""

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.engine.node import view_of
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.summary import summarize
from ansible_collections.metalwake.k8s.services.autoscaler.groups import RequestDenied
from lab.samples import make_node
from lab.simulation.world import STEP
from tests.engine_support import Scenario, one, with_and_without_bmc

either_kind = pytest.mark.parametrize("name", ["m0", "m1"])


@either_kind
@pytest.mark.parametrize("ending", ["fails", "is cancelled"])
def test_a_machine_that_runs_after_its_wake_ended_is_never_asleep(name, ending):
    world, box = with_and_without_bmc(name, timing={"boot": 100, "quarantine": 20})
    box.faults.kubelet_broken = True
    world.increase()
    world.run_until(lambda: box.on)
    if ending == "is cancelled":
        world.autoscaler.decrease()
    assert "asleep" not in world.phases_during(box, 1000)
    assert (world.phase(box), world.pool.max_size, bool(world.problem(box))) == ("lost", 0, True)


@either_kind
def test_a_cancelled_wake_that_never_started_ends_asleep(name):
    world, box = with_and_without_bmc(name, timing={"boot": 100})
    box.faults.packets_to_lose = 1000
    world.increase()
    world.run(2 * STEP)
    world.autoscaler.decrease()
    world.write()
    assert (world.phase(box), len(world.pool.counted), world.pool.max_size) == ("waking", 0, 1)
    world.reach(box, "asleep", limit=30 if box.has_bmc else 130)
    assert not world.problem(box)


def test_a_machine_that_is_on_and_not_ready_at_first_sight_is_probed():
    def on_with_no_kubelet(world):
        for box in world:
            box.on, box.faults.kubelet_broken = True, True

    world = Scenario(2, prepare=on_with_no_kubelet)
    assert ([world.phase(box) for box in world], world.pool.max_size) == (["lost", "lost"], 0)


def test_a_machine_whose_bmc_is_dead_is_not_called_off_and_can_still_be_woken():
    world, box = with_and_without_bmc("m1")
    box.faults.bmc_dead = True
    world.reach(box, "unknown", limit=120)
    assert "its BMC does not answer" in world.problem(box)
    world.increase()
    world.reach(box, "on")


@either_kind
def test_a_sleeper_that_someone_starts_is_noticed_without_its_kubelet(name):
    world, box = with_and_without_bmc(name)
    box.faults.kubelet_broken = True
    box.switch(True)
    world.reach(box, "waking", limit=100)
    world.reach(box, "lost")


def test_a_long_reboot_is_not_called_sleep():
    world, box = one(on=True)
    box.boot_seconds = 400
    box.reboot()
    assert "asleep" not in world.phases_during(box, 450)
    assert (box.open_to_pods, world.problem(box)) == (True, "")


@either_kind
def test_a_death_is_noticed_and_the_machine_is_woken_last(name):
    world = Scenario(2, on=True)
    dead, other = sorted(world, key=lambda box: box.name != name)
    dead.switch(False)
    world.release(other)
    world.run(70)
    assert len(world.pool.wakeable) == 2
    world.reach(dead, "asleep", limit=0 if dead.has_bmc else 620)
    assert "went off by itself" in world.problem(dead)
    world.increase()
    assert world.phase(other) == "waking"


def test_a_machine_with_no_witness_is_used_again_as_soon_as_it_is_back():
    """The one case in which a running machine is called asleep: no BMC, and no network for longer than a boot."""
    world, box = one(on=True)
    box.faults.unplugged = True
    world.run(600)
    assert world.phase(box) == "lost"
    world.reach(box, "asleep", limit=100)
    box.faults.unplugged = False
    world.run_until(lambda: box.open_to_pods, limit=20)
    assert (box.boots, box.power_offs) == (0, 0)


def test_a_bmc_that_says_off_is_overruled_by_a_kubelet_that_goes_on_reporting(monkeypatch):
    world, box = with_and_without_bmc("m1", on=True)
    box.faults.will_not_stop = True
    monkeypatch.setattr(world.rules, "at_every_moment", lambda *arguments: None)
    monkeypatch.setattr(type(world.control(box, "")), "switch_state", lambda self: not box.power_offs)
    world.release(box)
    world.reach(box, "asleep")
    world.reach(box, "on", limit=200)
    assert "its kubelet still reports" in world.problem(box)


def renamed(world, box, *, ready):
    node = make_node("m0.example.net", ready=ready)
    node["status"]["nodeInfo"] = box.node["status"]["nodeInfo"]
    world.api.put("nodes", node)
    world.run(2 * STEP)


def test_a_machine_that_runs_under_another_nodes_name_is_left_alone_with_both_named():
    world, box = one()
    renamed(world, box, ready=True)
    assert (world.phase(box), world.pool.max_size) == ("unknown", 0)
    assert "m0 and m0.example.net are one machine" in world.problem(box)
    world.api.delete("nodes", "m0.example.net")
    world.reach(box, "asleep", limit=70)


@pytest.mark.parametrize(("ours_ready", "other_ready"), [(True, True), (False, True), (False, False)])
def test_a_machine_is_not_powered_off_while_its_pods_may_be_on_its_other_node(ours_ready, other_ready):
    world, box = one(on=True)
    box.faults.kubelet_broken = not ours_ready
    world.run(60)
    renamed(world, box, ready=other_ready)
    with pytest.raises(RequestDenied, match=r"m0 and m0\.example\.net are one machine"):
        world.release(box)


def test_a_dead_node_that_a_machine_left_behind_changes_nothing():
    world, box = one(on=True)
    renamed(world, box, ready=False)
    world.release(box)
    world.reach(box, "asleep")
    world.increase()
    world.reach(box, "on")


def test_a_node_that_is_another_machine_than_the_configs_is_left_alone():
    world, box = one(on=True)
    world.config.machines[0].power.machine_id = "id-of-the-old-disk"
    world.restart()
    world.run(2 * STEP)
    assert view_of(box.node).identity.machine_id in summarize(box.node).stays_awake


def test_a_machine_that_restarts_just_before_its_power_off_is_sent_is_not_called_off():
    world, box = one(on=True)
    box.boot_seconds = 150
    world.release(box)
    world.run_until(lambda: world.stored(box).step == "power-off", 60)
    assert not box.power_offs
    box.reboot()
    assert "asleep" not in world.phases_during(box, 145)
