"""The wakes that keep the cluster in order: for a DaemonSet's rollout, and for a kubelet's certificate."""

from random import Random

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.engine.summary import summarize
from lab.simulation.autoscaler import SimulatedAutoscaler
from lab.simulation.claimed import ClaimedWorld
from lab.simulation.person import Person
from lab.simulation.rules import RuleBroken
from lab.simulation.warm import WarmWorld

# Short, and still long enough for a boot to take a small share of it.
LIFE = 12_000


def idle_world(count, **options):
    world = ClaimedWorld(count, **options)
    world.every_step.append(SimulatedAutoscaler(world).loop)
    return world


def all_off(world):
    return not any(box.on for box in world)


@pytest.mark.parametrize(("at_once", "seed"), [(1, 1), (2, 2), (3, 3)])
def test_a_rollout_wakes_each_machine_once_and_they_sleep_again(at_once, seed):
    world = idle_world(4, repair={"atOnce": at_once}, chance=Random(seed))
    daemon_set, booting = world.change_daemon_set(), []
    world.every_step.append(lambda: booting.append(sum(box.on and not box.ready for box in world)))
    world.run(60)
    world.restart()
    world.run_until(lambda: daemon_set.has_ended, 1000)
    assert (max(booting), [box.boots for box in world]) == (at_once, [1] * 4)
    world.run_until(lambda: all_off(world), 300)


def test_a_version_that_crashes_reaches_one_sleeper_which_sleeps_again_after_the_limit():
    world = idle_world(3, upkeep={"rolloutTime": 600})
    world.change_daemon_set(crashes=True)
    world.run(590)
    (woken,) = (box for box in world if box.on)
    assert "the rollout of the DaemonSet kube-system/network" in summarize(woken.node).stays_awake
    world.run(1000)
    assert (all_off(world), sum(box.boots for box in world)) == (True, 1)


def test_a_machine_in_service_whose_pod_is_not_ready_uses_up_the_budget_from_the_start():
    world = ClaimedWorld(3)
    first, *sleepers = world
    world.reserve(first, "3h")
    world.run_until(lambda: first.open_to_pods and first.on, 300)
    first.faults.kubelet_broken = True
    world.run_until(lambda: not first.ready, 300)
    world.change_daemon_set()
    world.run(100)
    assert [box.boots for box in sleepers] == [0, 0]
    first.faults.kubelet_broken = False
    world.run_until(lambda: world.daemon_set.has_ended, 1000)


def test_no_machine_is_woken_for_a_rollout_that_could_not_end():
    by_hand, too_few = idle_world(3), idle_world(3, group={"maxSize": 2})
    Person(by_hand).shut_down(by_hand.boxes["m1"])
    for world, why in ((by_hand, "this one cannot be woken"), (too_few, "its group's maximum is too low")):
        world.change_daemon_set()
        world.run(600)
        assert (sum(box.boots for box in world), why in world.told[0][1]) == (0, True)
    assert by_hand.told[0][0] == "m1"


@pytest.mark.parametrize("options", [{"upkeep": {"rolloutTime": 0}}, {"dryRun": True}])
def test_rollouts_wake_nothing_when_switched_off_or_in_a_dry_run(options):
    world = ClaimedWorld(2, **options)
    world.change_daemon_set()
    world.run(300)
    assert all_off(world)


def aging_world(seed, life=LIFE, told=LIFE, count=2):
    world = idle_world(count, on=True, upkeep={"certificateLife": told})
    world.issue_certificates(life, Random(seed))
    return world


@pytest.mark.parametrize("seed", range(3))
def test_no_certificate_expires_and_a_known_one_costs_one_wake_in_its_life(seed):
    world = aging_world(seed)
    world.run_until(lambda: all(one.renewals for one in world.certificates.values()), LIFE)
    world.restart()
    before = [box.boots for box in world]
    world.run(LIFE)
    assert [box.boots - boots for box, boots in zip(world, before, strict=True)] == [1, 1]


def test_none_expires_when_the_renewals_cannot_be_seen():
    world = aging_world(5, count=1)
    world.sees_requests = False
    world.run(2 * LIFE)
    assert all(one.renewals >= 2 for one in world.certificates.values())


def test_a_group_that_stays_full_gets_one_machine_too_many_so_that_none_expires():
    world = idle_world(2, group={"maxSize": 0}, upkeep={"certificateLife": 3 * LIFE})
    world.issue_certificates(3 * LIFE, Random(2))
    most_claimed = []
    world.every_step.append(lambda: most_claimed.append(sum("certificate" in world.owners(box) for box in world)))
    world.run(0.084 * 3 * LIFE)
    assert all_off(world)
    world.run(0.016 * 3 * LIFE)
    assert (max(most_claimed), [box.boots for box in world]) == (1, [1, 1])


def test_without_the_wakes_it_expires():
    with pytest.raises(RuleBroken, match="has expired"):
        aging_world(1, told=0, count=1).run(LIFE)


def test_a_machine_stays_on_while_its_request_waits_for_approval():
    world = aging_world(1, count=1)
    ((box, certificate),) = world.certificates.items()
    certificate.is_approved = False
    world.run_until(lambda: certificate.requests(world.now), LIFE)
    world.run(400)
    assert (box.on, "approve its request" in summarize(box.node).fix) == (True, True)
    certificate.is_approved = True
    world.run_until(lambda: not box.on, 300)
    assert summarize(box.node).problem == ""


def test_a_machine_that_was_shut_down_by_hand_stays_off_and_people_are_warned_in_time():
    world = idle_world(1, upkeep={"certificateLife": LIFE})
    box = world.boxes["m0"]
    Person(world).shut_down(box)
    world.run_until(lambda: "certificate may expire" in summarize(box.node).problem, LIFE / 10)
    assert (box.on, "wake playbook" in summarize(box.node).fix) == (False, True)


def test_machines_that_one_rollout_is_done_with_do_not_hold_up_the_next():
    world = idle_world(3)
    first, *others = world
    world.change_daemon_set().boxes = [first]
    world.run_until(lambda: first.ready)
    second = world.change_daemon_set()
    second.boxes = others
    world.run_until(lambda: second.has_ended, 600)


class WarmClaimedWorld(ClaimedWorld, WarmWorld):
    pass


def test_a_rollout_does_not_use_up_a_spare_so_a_version_that_crashes_wakes_no_more():
    world = WarmClaimedWorld(5, group={"spare": 1})
    world.every_step.append(SimulatedAutoscaler(world).loop)
    world.run(300)
    world.change_daemon_set(crashes=True)
    world.run(1000)
    assert sum(box.boots for box in world) == 2


def test_a_machine_that_no_longer_sleeps_loses_its_claim_and_its_warning():
    world = aging_world(1, count=1)
    ((box, certificate),) = world.certificates.items()
    certificate.is_approved = False
    world.run_until(lambda: "approve its request" in summarize(box.node).fix, LIFE)
    world.config.machines[0].sleeps = False
    world.every_step.clear()
    world.restart()
    world.run(60)
    assert (world.owners(box), summarize(box.node).fix) == ([], "")
