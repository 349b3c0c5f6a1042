"""What must always hold, under seeded random faults. The world's own assertions guard every power-off and job."""

from contextlib import suppress
from random import Random

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils import names
from ansible_collections.metalwake.k8s.services.autoscaler.fleet import Refusal
from ansible_collections.metalwake.k8s.services.autoscaler.record import Phase
from ansible_collections.metalwake.k8s.services.autoscaler.summary import summarize
from tests.autoscaler_world import SOFT, STEP, World

FAULTS = ("work", "login", "will_not_boot", "will_not_stop", "unreachable", "plugin_broken", "kubelet_broken")
TIMING = {"boot": 100, "devices": 30, "drain": 20, "powerOff": 80, "refusalPause": 10, "quarantine": 20}


def toggle(mapping, key):
    if mapping.pop(key, None) is None:
        mapping[key] = "true"


def disturb(world, random):
    box, fault = random.choice(list(world)), random.choice(FAULTS)
    weighted = [
        (6, lambda: world.increase(random.randint(1, 2))),
        (8, lambda: world.release(box)),
        (2, lambda: world.release(box, taint=False)),
        (1, lambda: world.fleet.decrease(world.pool, 1, world.now)),
        (3, world.restart),
        (1, world.restart_autoscaler),
        (2, lambda: setattr(world, "api_up", not world.api_up or random.random() < 0.5)),
        (5, lambda: setattr(box, fault, random.random() < 0.4)),
        (2, lambda: setattr(box, "work", box.on)),
        (1, lambda: setattr(box, "packets_to_lose", random.randint(1, 8))),
        (2, lambda: box.switch(not box.on)),
        (1, lambda: box.taint(SOFT)),
        (0.3, lambda: toggle(box.annotations, names.SHUT_DOWN_ANNOTATION)),
        (0.3, lambda: toggle(box.annotations, names.KEEP_AWAKE_ANNOTATION)),
    ]
    weights, actions = zip(*weighted, strict=True)
    tainted = box.tainted()
    try:
        random.choices(actions, weights)[0]()
    except Refusal:
        box.taint(present=tainted)
    world.run(STEP * random.choice((0, 1, 1, 2, 8)))


def after_chaos(seed):
    random = Random(seed)
    world = World(3, on=bool(seed % 2), random=random, timing=TIMING)
    for _round in range(60):
        disturb(world, random)
    return world


def test_undrained_work_is_never_powered_off():
    worlds = [after_chaos(seed) for seed in range(80)]
    assert sum(box.power_offs for world in worlds for box in world) > 80, "the faults left too little to check"


@pytest.mark.parametrize("seed", range(10))
def test_a_machine_shut_down_by_hand_is_never_touched(seed):
    random = Random(seed)
    world = World(3, random=random, timing=TIMING)
    box = world.boxes["m0"]
    box.annotations[names.SHUT_DOWN_ANNOTATION] = "{}"
    world.run(10 * STEP)
    for _round in range(30):
        with suppress(Refusal):
            random.choice([world.increase, world.restart, lambda: world.release(random.choice(list(world)))])()
        world.run(4 * STEP)
    assert (box.boots, box.power_offs, box.state.phase) == (0, 0, Phase.SHUT_DOWN)
    assert any(other.boots for other in world)


@pytest.mark.parametrize("seed", range(40))
def test_work_for_n_machines_wakes_exactly_n(seed):
    random = Random(seed)
    world = World(6, random=random)
    world.run(10 * STEP)
    wanted = random.randint(1, 5)
    for box in world:
        box.boot_seconds, box.packets_to_lose = random.randint(5, 120), random.randint(0, 5)
        box.controller_lag = random.choice((0, 40))
    for _loop in range(60):
        world.scale_up_to(wanted)
        world.write()
        world.watch()
        event = random.random()
        if event < 0.05:
            world.restart()
        elif event < 0.15:
            world.restart_autoscaler()
            world.watch()
            world.scale_up_to(wanted)
        elif event < 0.18:
            world.api_up = False
            world.run(random.choice((10, 400)))
            world.api_up = True
        world.run(STEP)
    assert sum(box.boots for box in world) == wanted
    assert sum(box.state.phase is Phase.ON and not box.tainted() for box in world) == wanted


@pytest.mark.parametrize("seed", range(100, 160))
def test_no_machine_is_stranded(seed):
    world = after_chaos(seed)
    world.api_up = True
    world.run(600)
    world.restart_autoscaler()
    world.run(60)
    for box in world:
        summary = summarize(box.node)
        usable = box.on and box.ready and not box.tainted() and box.state.phase is Phase.ON
        at_rest = not box.on and world.fleet.members[box.name] in world.pool.wakeable
        # With a dead kubelet and no answer on the network, nothing tells a machine that is on from one that is off.
        unknowable = box.kubelet_broken and box.state.phase is Phase.ASLEEP
        assert usable or at_rest or unknowable or summary.problem or summary.state == "shut-down", (box.on, box.state)

    for box in world:
        box.annotations.pop(names.SHUT_DOWN_ANNOTATION, None)
        vars(box).update(dict.fromkeys(FAULTS, False))

    def all_serve():
        world.scale_up_to(3)
        return all(box.on and box.state.phase is Phase.ON and not box.tainted() for box in world)

    world.run_until(all_serve)
