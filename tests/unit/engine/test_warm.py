"""Schedules and spares among simulated machines. `lab.simulation.warm` checks its rules at every moment."""

from random import Random

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils import names
from ansible_collections.metalwake.k8s.plugins.module_utils.autoscaler_config import Group
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.run_lease import RUN_HOLD
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.claims import Claim, Want
from ansible_collections.metalwake.k8s.services.autoscaler import groups, warm
from ansible_collections.metalwake.k8s.services.autoscaler.usage import Usage
from lab.simulation.autoscaler import SimulatedAutoscaler
from lab.simulation.person import Person
from lab.simulation.rules import RuleBroken
from lab.simulation.warm import WarmWorld, random_group, schedule, window

FIRST_MINUTE = 1e9 + 20


def world_with(*windows, count=4, options=None, **group):
    world = WarmWorld(count, group={**group, "schedule": schedule(*windows)}, **(options or {}))
    autoscaler = SimulatedAutoscaler(world)
    autoscaler.moves_pods = True
    world.every_step.append(autoscaler.loop)
    return world, autoscaler


def at_minute(world, minute):
    """How many machines are on then, and how many boots there have been."""
    world.run(FIRST_MINUTE + 60 * minute - world.now)
    return sum(box.on for box in world), sum(box.boots for box in world)


def test_a_window_wakes_its_minimum_and_its_claims_end_with_it():
    world, _autoscaler = world_with(window(5, 20, minSize=2), window(10, 30, minSize=2))
    assert (at_minute(world, 4.9), at_minute(world, 8)) == ((0, 0), (2, 2))
    claims = [world.stored(box).claim_of("schedule") for box in world if box.on]
    assert {(claim.reason, claim.until) for claim in claims} == {
        ("the schedule of g has a minimum of 2", FIRST_MINUTE + 30 * 60)
    }
    assert (at_minute(world, 29), at_minute(world, 35)) == ((2, 2), (0, 2))
    assert not world.api.objects["leases"]


@pytest.mark.parametrize(("hold", "boots"), [(RUN_HOLD, 0), ("ann is logged in", 1)])
def test_an_idle_machine_that_only_a_run_of_the_roles_kept_on_becomes_the_spare(hold, boots):
    world = WarmWorld(2, group={"schedule": schedule(window(2, 20, spare=1))})
    box = world.boxes["m0"]
    box.switch(True)
    at_minute(world, 1.9)
    world.member(box).edit(hold=hold, no_sleep_before=world.now + 300)
    at_minute(world, 3)
    assert world.boxes["m1"].boots == boots


def test_machines_in_use_count_towards_the_minimum_and_one_machine_serves_as_spare_too():
    world, autoscaler = world_with(window(5, 20, minSize=2, spare=1))
    autoscaler.wanted_pods = 1
    assert at_minute(world, 19) == (2, 2)
    assert world.claimed_by("schedule") == world.claimed_by("spare") == [b for b in world if b.on and not b.has_work]


def test_a_maximum_of_0_stops_every_wake_but_a_persons_and_ends_no_work():
    world, autoscaler = world_with(window(5, 30, maxSize=0), minSize=1, spare=1)
    autoscaler.wanted_pods = 1
    assert at_minute(world, 4.9) == (2, 2)
    assert at_minute(world, 10) == (1, 2)
    working, autoscaler.wanted_pods = dict(world.api.pods), 2
    pinned = Claim("pinned-pod", Want.ON, "a pod is pinned to it")
    assert world.groups.wake_one(world.groups.members.values(), pinned, world.now) is None
    # As if Cluster Autoscaler had read the maximum just before the window opened. A refusal would make it back off.
    autoscaler.increase()
    assert (at_minute(world, 15), world.api.pods, world.pool.min_size) == ((1, 2), working, 0)
    Person(world).wake(next(box for box in world if not box.on), 60)
    assert (at_minute(world, 29), len(world.api.pods)) == ((2, 3), 2)
    assert at_minute(world, 30.2) == (3, 4)


def test_a_wake_that_fails_after_the_window_has_opened_gets_no_stand_in():
    world, autoscaler = world_with(window(1, 30, maxSize=0))
    world.boxes["m0"].faults.will_not_boot, autoscaler.wanted_pods = True, 1
    assert at_minute(world, 29) == (0, 0)
    assert world.stored(world.boxes["m0"]).failures == 1


def test_a_spare_that_is_taken_is_replaced_within_the_maximum_and_the_surplus_sleeps():
    world, autoscaler = world_with(spare=1, maxSize=3)
    seen = []
    for step, autoscaler.wanted_pods in enumerate([0, 1, 2, 3, 1, 0], 1):
        seen.append(at_minute(world, 20 * step))
    assert seen == [(1, 1), (2, 2), (3, 3), (3, 3), (2, 3), (1, 3)]


def test_a_spare_that_does_not_boot_or_is_kept_on_by_a_person_is_replaced():
    world, _autoscaler = world_with(window(1, 60, spare=1))
    world.boxes["m0"].faults.will_not_boot = True
    assert (at_minute(world, 15), world.claimed_by("spare")) == ((1, 1), [world.boxes["m1"]])
    world.boxes["m1"].annotate(names.KEEP_AWAKE_ANNOTATION, "mine")
    assert (at_minute(world, 20), world.claimed_by("spare")) == ((2, 2), [world.boxes["m2"]])


@pytest.mark.parametrize("is_on", [True, False])
def test_no_claim_outlives_the_config_that_made_it(is_on):
    world, _autoscaler = world_with(window(0, 60, minSize=2), spare=1)
    assert at_minute(world, 5) == (2, 2)
    world.service_runs = False
    for box in world if not is_on else ():
        box.switch(False)
    world.run(100)
    world.config.groups, world.service_runs = [Group("g")], True
    world.restart()
    assert at_minute(world, 20) == (0, 2)
    assert not any(world.stored(box).claims for box in world)
    assert not world.api.objects["leases"]


def test_a_dry_run_only_says_what_it_would_wake():
    world, _autoscaler = world_with(spare=1, options={"dryRun": True})
    assert at_minute(world, 5) == (0, 0)
    assert set(world.dry_run_notices) == {("m0", "wake it: it is a spare of g")}


@pytest.mark.parametrize(
    ("asked", "owner", "busy"),
    [
        ([{"cpu": "100m"}, {}, {"memory": "100Mi", "nvidia.com/gpu": "0"}], "Job", False),
        ([{"cpu": "200m"}, {"cpu": "200m"}], "Job", True),
        ([{"memory": "1Gi"}], "Job", True),
        ([{"gpu.intel.com/i915": "1"}], "Job", True),
        ([{"cpu": "3"}], "DaemonSet", False),
    ],
)
def test_which_pods_take_a_spare(asked, owner, busy):
    members = world_with(count=1)[0].fleet.members
    usage, owners = Usage(members), [{"kind": owner, "controller": True}]
    specs = [{"nodeName": "m0", "containers": [{"resources": {"requests": one}}]} for one in asked]
    pods = [{"metadata": {"uid": uid, "ownerReferences": owners}, "spec": spec} for uid, spec in enumerate(specs)]
    for pod in pods:
        usage.note(pod)
    assert usage.is_busy(members["m0"]) is busy
    usage.note(pods[0], deleted=True)
    assert not usage.is_busy(members["m0"])


def follow_random_work(seed):
    random = Random(seed)
    world = WarmWorld(5, group=random_group(random, 20), chance=random)
    autoscaler = SimulatedAutoscaler(world)
    autoscaler.moves_pods = True
    world.every_step.append(autoscaler.loop)
    for minute in range(4, 28, 4):
        autoscaler.wanted_pods = random.randint(0, 4)
        random.choice((world.restart, autoscaler.restart))()
        at_minute(world, minute)
    settled = at_minute(world, 30)
    assert at_minute(world, 35) == settled, "it flaps"
    assert settled[0] == min(5, autoscaler.wanted_pods + world.size("spare"))


@pytest.mark.parametrize("seed", range(5))
def test_the_group_comes_to_rest_with_its_work_and_its_spares(seed):
    follow_random_work(seed)


@pytest.mark.parametrize(
    ("flaw", "rule"),
    [
        ((groups.Pool, "max_size", 5), "beyond the maximum"),
        ((groups.Pool, "min_size", 0), "it flaps"),
        ((warm, "_is_in_use", lambda *_: False), "while it is in use"),
    ],
)
def test_the_rules_notice_a_flaw(monkeypatch, flaw, rule):
    monkeypatch.setattr(*flaw)
    with pytest.raises((RuleBroken, AssertionError), match=rule):
        list(map(follow_random_work, range(10)))
