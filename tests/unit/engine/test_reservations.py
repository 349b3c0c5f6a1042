"""Reservations and keep-awake, as people write them on a Node."""

from functools import partial

import pytest
from msgspec.structs import replace

from ansible_collections.metalwake.k8s.plugins.module_utils import names
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.reservations import Reservation, clock_time
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.claims import (
    MAINTENANCE,
    Claim,
    Want,
    Withdrawal,
)
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.summary import summarize
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.written_claims import claims_written_on
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.plugins.plugin_utils.power.reserve import reserve
from ansible_collections.metalwake.k8s.services.autoscaler import reservations
from lab.simulation.autoscaler import SimulatedAutoscaler
from lab.simulation.chaos import Chaos
from lab.simulation.claimed import ClaimedWorld
from lab.simulation.person import Person
from lab.simulation.rules import RuleBroken
from lab.simulation.world import STEP

ANA = f"{names.RESERVATION_PREFIX}ana"
IN_MAINTENANCE = Claim(MAINTENANCE, Want.CLOSED, "it is in maintenance", lasting=True)


def idle_world(count=1, **options):
    world = ClaimedWorld(count, **options)
    autoscaler = SimulatedAutoscaler(world)
    world.every_step.append(autoscaler.loop)
    return world, autoscaler, world.boxes["m0"]


@pytest.mark.parametrize("kind", ["shared", "exclusive"])
def test_it_wakes_the_machine_keeps_it_on_and_ends_by_itself(kind):
    world, _autoscaler, box = idle_world(2)
    world.reserve(box, f"1h {kind} a demo")
    end = world.now + STEP + 3600
    world.run(600)
    assert box.annotations[ANA] == f"{clock_time(end)} {kind} a demo"
    world.restart()
    world.run(2990)
    assert (box.on, box.open_to_pods) == (True, kind == "shared")
    summary = summarize(box.node)
    assert "reserved by ana: a demo" in (summary.stays_awake or summary.reason)
    world.run_until(lambda: not box.on, 300)
    assert (ANA in box.annotations, [one.boots for one in world]) == (False, [1, 0])


def test_an_exclusive_one_closes_a_machine_that_is_being_woken_while_its_node_is_ready():
    world, _autoscaler, box = idle_world(on=True, group={"minSize": 1})
    box.firewalled = True
    Person(world).wake(box, None)
    world.run(STEP)
    assert (world.member(box).record.step, box.open_to_pods) == ("power-on", True)
    world.reserve(box, "1h exclusive")
    world.run(3 * STEP)
    assert (world.member(box).record.step, box.open_to_pods) == ("power-on", False)


def test_an_exclusive_one_closes_a_machine_that_waits_for_its_turn_to_be_drained():
    world = ClaimedWorld(2, on=True)
    for box in world:
        world.fleet.advance(
            world.member(box), Claim("feature", Want.EXCLUSIVE, "it is tested", lasting=True), world.now
        )
    world.run(100)
    (waiting,) = (box for box in world if box.open_to_pods)
    world.reserve(waiting, "1h exclusive")
    world.run(3 * STEP)
    assert not waiting.open_to_pods


def test_an_exclusive_one_lets_running_pods_stay_and_sends_new_ones_elsewhere():
    world, autoscaler, _box = idle_world(2)
    autoscaler.wanted_pods = 1
    world.run_until(lambda: world.api.pods)
    (busy,) = (box for box in world if box.has_work)
    world.reserve(busy, "2h exclusive")
    world.run(600)
    assert (busy.has_work, busy.open_to_pods) == (True, False)
    world.api.pods.clear()
    world.run_until(lambda: world.api.pods)
    assert (busy.on, busy.has_work) == (True, False)
    world.reserve(busy, None)
    world.run_until(lambda: not busy.on, 300)


def test_the_machine_stays_on_for_the_last_of_its_owners():
    world, _autoscaler, box = idle_world()
    world.reserve(box, "10m")
    world.reserve(box, "20m", owner="ben")
    world.run(900)
    assert (box.on, world.owners(box)) == (True, ["reservation/ben"])
    world.run_until(lambda: not box.on, 600)


def test_one_that_comes_while_the_machine_goes_off_brings_it_back():
    world, _autoscaler, box = idle_world(on=True)
    world.run_until(lambda: box.off_at)
    world.reserve(box, "1h")
    world.run_until(lambda: box.boots == 1 and box.open_to_pods, 600)


def test_a_machine_that_does_not_boot_is_tried_again_while_it_lasts():
    world, _autoscaler, box = idle_world(timing={"boot": 60, "quarantine": 100})
    box.faults.will_not_boot = True
    world.reserve(box, "1h exclusive")
    world.run_until(lambda: summarize(box.node).problem)
    box.faults.will_not_boot = False
    world.run_until(lambda: box.ready, 600)


def test_people_wake_a_machine_although_its_group_is_full():
    world, _autoscaler, box = idle_world(group={"maxSize": 0})
    world.reserve(box, "1h")
    world.run_until(lambda: box.open_to_pods, 300)


def test_keep_awake_wakes_a_sleeper():
    world, _autoscaler, box = idle_world()
    box.annotate(names.KEEP_AWAKE_ANNOTATION, "true")
    world.run(1000)
    assert (box.open_to_pods, box.boots) == (True, 1)
    box.annotate(names.KEEP_AWAKE_ANNOTATION, None)
    world.run_until(lambda: not box.on, 600)


@pytest.mark.parametrize("annotation", [(names.KEEP_AWAKE_ANNOTATION, "true"), (ANA, "1h")])
def test_a_shutdown_by_hand_is_not_undone_and_the_status_says_so(annotation):
    world, _autoscaler, box = idle_world()
    Person(world).shut_down(box)
    box.annotate(*annotation)
    world.run(600)
    assert (box.on, "not woken, because it was shut down by hand" in summarize(box.node).problem) == (False, True)
    Person(world).wake(box)
    world.run(600)
    assert (box.open_to_pods, summarize(box.node).problem) == (True, "")


@pytest.mark.parametrize("annotation", [(names.KEEP_AWAKE_ANNOTATION, "true"), (ANA, "1h")])
def test_the_status_says_why_a_machine_that_a_repair_or_a_maintenance_has_closed_is_not_woken(annotation):
    world, _autoscaler, box = idle_world()
    world.fleet.advance(world.member(box), IN_MAINTENANCE, world.now)
    box.annotate(*annotation)
    world.run(300)
    assert (box.on, "not woken, because it is in maintenance" in summarize(box.node).problem) == (False, True)
    world.fleet.advance(world.member(box), Withdrawal(MAINTENANCE), world.now)
    world.run(200)
    assert (box.open_to_pods, summarize(box.node).problem) == (True, "")


def test_the_status_says_why_a_machine_that_went_off_after_its_drain_is_not_woken():
    world = ClaimedWorld(1, on=True)
    box = world.boxes["m0"]
    world.fleet.advance(world.member(box), replace(IN_MAINTENANCE, want=Want.EXCLUSIVE), world.now)
    world.run(100)
    box.switch(False)
    world.run(900)
    world.reserve(box, "1h")
    world.run(300)
    assert (box.on, "not woken, because it is in maintenance" in summarize(box.node).problem) == (False, True)


def test_the_module_promises_no_machine_that_is_in_maintenance():
    world, _autoscaler, box = idle_world(on=True)
    world.fleet.advance(world.member(box), IN_MAINTENANCE, world.now)
    world.write()
    with pytest.raises(MetalwakeError, match="is in maintenance"):
        reserve(world.client, box.name, Reservation("ana", world.now + 3600), check_mode=True)


def test_a_reserved_machine_is_not_shut_down():
    world, _autoscaler, box = idle_world(on=True)
    world.reserve(box, clock_time(world.now + 3600))
    with pytest.raises(MetalwakeError, match="reserved by ana"):
        Person(world).shut_down(box)
    assert box.on


def test_one_that_cannot_be_read_is_reported_and_keeps_a_running_machine_on(monkeypatch):
    monkeypatch.setattr("lab.simulation.claimed.reserved_until", lambda *_: 0)
    world, _autoscaler, box = idle_world(on=True)
    world.reserve(box, "18:00")
    world.run(1000)
    summary = summarize(box.node)
    assert (box.on, box.annotations[ANA]) == (True, "18:00")
    assert (ANA in summary.problem, "as in 3h" in summary.fix) == (True, True)


def test_a_dry_run_only_says_what_it_would_do():
    world = ClaimedWorld(1, dryRun=True)
    world.reserve(world.boxes["m0"], "1h")
    world.run(100)
    assert (world.boxes["m0"].on, world.boxes["m0"].annotations) == (False, {ANA: "1h"})
    assert ("m0", "wake it: it is reserved by ana") in world.dry_run_notices


def chaos_with_claims(seed):
    make_world = partial(ClaimedWorld, busy_seconds=900, upkeep={"rolloutTime": 300})
    return Chaos(seed, with_repairs=seed % 4 == 3, make_world=make_world)


@pytest.mark.parametrize("seed", range(8))
def test_no_rule_is_broken_by_reservations_and_rollouts_under_faults(seed):
    chaos = chaos_with_claims(seed)
    chaos.recover()
    assert all(box.on and box.has_work for box in chaos.world)


@pytest.mark.parametrize(
    ("flaw", "rule"),
    [
        (
            ("claims_written_on", lambda *given: [replace(one, want=Want.ON) for one in claims_written_on(*given)]),
            "open to pods",
        ),
        (("Reservations.review", lambda *_: None), "left off|open to pods"),
    ],
)
def test_the_rules_notice_a_flaw(monkeypatch, flaw, rule):
    monkeypatch.setattr(f"{reservations.__name__}.{flaw[0]}", flaw[1])
    with pytest.raises(RuleBroken, match=rule):
        [chaos_with_claims(seed).recover() for seed in range(12)]
