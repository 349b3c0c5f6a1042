"""What must always hold, under seeded faults that overlap. `lab.simulation.rules` checks every moment of every test."""

from functools import partial
from random import Random

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils import names
from lab.simulation.autoscaler import SimulatedAutoscaler
from lab.simulation.chaos import Chaos
from lab.simulation.rules import RuleBroken
from lab.simulation.soak import Soak
from lab.simulation.warm import WarmWorld, random_group
from lab.simulation.world import STEP, World


def test_no_rule_is_broken_and_the_faults_leave_enough_to_check():
    runs = [Chaos(seed) for seed in range(40)]
    assert sum(box.power_offs for run in runs for box in run.world) > 50
    assert sum(run.shutdowns for run in runs) > 25


# Those past the range have each found a fault.
@pytest.mark.parametrize("seed", [*range(100, 140), 1553, 1618, 1853, 1895, 1905, 2100, 2148])
def test_no_machine_is_stranded(seed):
    chaos = Chaos(seed)
    chaos.recover()
    assert all(box.on and box.has_work for box in chaos.world)


@pytest.mark.parametrize("seed", [*range(20), 43])
def test_no_machine_is_stranded_by_repair_or_maintenance(seed):
    chaos = Chaos(seed, with_repairs=True)
    chaos.recover()
    assert all(box.on and box.has_work for box in chaos.world)


@pytest.mark.parametrize("seed", [*range(8), 10, 41])
def test_no_machine_is_stranded_by_a_schedule_or_spares(seed):
    make_world = partial(WarmWorld, group=random_group(Random(seed), 15))
    chaos = Chaos(seed, with_repairs=seed % 4 == 3, make_world=make_world)
    chaos.recover()
    assert all(box.on and box.has_work for box in chaos.world)


@pytest.mark.parametrize("seed", range(40))
def test_work_for_n_machines_wakes_exactly_n(seed):
    random = Random(seed)
    world = World(6, chance=random)
    autoscaler = SimulatedAutoscaler(world)
    world.run(10 * STEP)
    autoscaler.wanted_pods = random.randint(1, 5)
    for box in world:
        box.boot_seconds, box.faults.packets_to_lose = random.randint(15, 120), random.randint(0, 5)
        box.controller_lag = random.choice((0, 40))
    for _loop in range(70):
        autoscaler.loop()
        event = random.random()
        if event < 0.05:
            world.restart()
        elif event < 0.15:
            autoscaler.restart()
            autoscaler.loop()
        elif event < 0.18:
            world.api.up = False
            world.run(random.choice((10, 900)))
            world.api.up = True
        world.run(STEP)
    assert sum(box.boots for box in world) == sum(box.has_work for box in world) == autoscaler.wanted_pods


@pytest.mark.parametrize("seed", range(3))
def test_a_share_of_the_soak(seed):
    soak = Soak(Random(seed))
    soak.run(100)
    assert soak.cycles.keys() == soak.faults.keys()


@pytest.mark.parametrize(
    ("flaw", "fault", "rule"),
    [
        (("engine.worker.undrained_pods", lambda *_: []), "late pod", "undrained work"),
        (("engine.observations.may_be_restarting", lambda *_: False), "reboot", "called off"),
        (("engine.machine.Machine.copy_write", lambda self: None), "deleted Node", "shutdown by hand was undone"),
        (("engine.operations.missing_devices", lambda *_: []), "lost packets", "woken without need"),
    ],
)
def test_the_rules_notice_a_flawed_engine(monkeypatch, flaw, fault, rule):
    monkeypatch.setattr(f"{names.__package__}.{flaw[0]}", flaw[1])
    soak = Soak(Random(1))
    soak.faults = {fault: soak.faults[fault]}
    with pytest.raises(RuleBroken, match=rule):
        soak.run(500)
