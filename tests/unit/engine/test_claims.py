"""What a feature gets by making claims and nothing else."""

import itertools

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.engine.claims import (
    Claim,
    ClaimStatus,
    Want,
    Withdrawal,
    deciding_claim,
)
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.summary import summarize
from ansible_collections.metalwake.k8s.services.autoscaler.groups import RequestDenied
from lab.simulation.world import STEP
from tests.engine_support import Scenario, one

MAINTENANCE = Claim("maintenance", Want.EXCLUSIVE, "it is being patched", lasting=True)


def progress(world, box):
    return next(claim.status for claim in world.stored(box).claims if claim.owner == MAINTENANCE.owner)


def test_the_order_of_precedence():
    claims = [Claim(want, Want(want), "") for want in ("off", "stay-off", "exclusive", "on", "idle")]
    for stronger, weaker in itertools.combinations(claims, 2):
        assert deciding_claim([weaker, stronger], "") == stronger
        assert deciding_claim([weaker, stronger], runner=weaker.owner) == weaker


def test_a_reservation_wakes_a_machine_and_keeps_it_on_until_it_runs_out():
    world, box = one()
    world.claim(box, Claim("reservation", Want.ON, "it is reserved", lasting=True, until=world.now + 1000))
    world.reach(box, "on")
    world.restart()
    world.run(STEP)
    assert summarize(box.node).stays_awake == "it is reserved"
    with pytest.raises(RequestDenied, match="it is reserved"):
        world.release(box)
    world.run(1000)
    world.release(box)
    world.reach(box, "asleep")
    assert world.api.objects["leases"] == {}


def test_a_lasting_claim_waits_out_the_quarantine_of_a_machine_that_does_not_boot():
    world, box = one(timing={"boot": 50, "quarantine": 500})
    box.faults.will_not_boot = True
    world.claim(box, Claim("reservation", Want.ON, "it is reserved", lasting=True))
    world.reach(box, "quarantined")
    box.faults.will_not_boot = False
    assert world.phases_during(box, 480) == {"quarantined"}
    world.reach(box, "on", limit=100)


@pytest.mark.parametrize("want", [Want.ON, Want.EXCLUSIVE])
def test_no_claim_wakes_a_machine_that_was_shut_down_by_hand(want):
    world, box = one(on=True)
    world.person.shut_down(box)
    world.claim(box, Claim("feature", want, "", lasting=True))
    world.run(200)
    assert not box.on


@pytest.mark.parametrize("on", [False, True])
def test_maintenance_gets_a_drained_machine_and_can_power_cycle_it(on):
    world, box = one(on=on)
    if on:
        world.api.pods[box.name] = "web"
    world.claim(box, MAINTENANCE)
    world.write()
    world.run_until(lambda: progress(world, box) is ClaimStatus.MET)
    assert (box.on, box.has_work, box.open_to_pods, world.pool.max_size) == (True, False, False, 0)

    world.claim(box, Claim("cold boot", Want.OFF, "it needs a cold boot"))
    world.reach(box, "asleep")
    world.claim(box, MAINTENANCE)
    world.write()
    world.run_until(lambda: progress(world, box) is ClaimStatus.MET)
    assert (box.on, box.power_offs, box.open_to_pods) == (True, 1, False)

    world.claim(box, Withdrawal(MAINTENANCE.owner))
    world.run_until(lambda: box.open_to_pods, limit=2 * STEP)


def test_an_exclusive_claim_that_meets_a_hold_fails_and_the_machine_goes_on_serving():
    world, box = one(on=True)
    box.faults.login = True
    world.claim(box, MAINTENANCE)
    world.run(4 * STEP)
    assert (progress(world, box), box.open_to_pods) == (ClaimStatus.FAILED, True)


def test_the_budget_drains_one_machine_at_a_time_also_across_a_restart():
    world = Scenario(3, on=True)
    for box in world:
        world.claim(box, MAINTENANCE)
    world.write()
    for _turn in range(3):
        world.restart()
        world.run(60)
        (closed,) = (box for box in world if not box.open_to_pods)
        assert progress(world, closed) is ClaimStatus.MET
        world.claim(closed, Withdrawal(MAINTENANCE.owner))
        world.write()
    assert all(box.open_to_pods and not world.stored(box).claims for box in world)


def test_a_module_does_no_job_for_someone_elses_claim():
    world, box = one(on=True)
    world.api.pods[box.name] = "web"
    world.claim(box, MAINTENANCE)
    world.write()
    world.service_runs = False
    world.person.wake(box)
    assert (progress(world, box), box.has_work) == (ClaimStatus.OPEN, True)
