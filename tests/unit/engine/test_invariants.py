"""What must always hold, under seeded faults that overlap. `lab.simulation.rules` checks every moment of every test."""

from contextlib import suppress
from dataclasses import fields
from random import Random

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils import names
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.claims import Claim, Want, Withdrawal
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.record import Phase
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.summary import summarize
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from lab.simulation.autoscaler import SimulatedAutoscaler
from lab.simulation.box import SOFT, Faults
from lab.simulation.person import Killed, Person
from lab.simulation.rules import RuleBroken
from lab.simulation.soak import Soak
from lab.simulation.world import STEP, World

FAULTS = [one.name for one in fields(Faults) if one.type == "bool"]
TIMING = {"boot": 100, "devices": 30, "drain": 20, "powerOff": 80, "refusalPause": 10, "quarantine": 20}


class Chaos:
    """m0 has no BMC, m1 has one, and m2 has neither that nor a port that we can reach."""

    def __init__(self, seed):
        self.random = random = Random(seed)
        self.world = world = World(4, on=bool(seed % 2), chance=random, timing=TIMING, prepare=self.put_up_firewall)
        self.autoscaler = SimulatedAutoscaler(world)
        self.depth = self.shutdowns = 0
        for _round in range(60):
            self.disturb()
            world.run(STEP * random.choice((0, 1, 1, 2, 8)))

    def put_up_firewall(self, world):
        world.boxes["m2"].firewalled = True

    def disturb(self):
        world, random, autoscaler = self.world, self.random, self.autoscaler
        box = random.choice(list(world))
        weighted = [
            (6, lambda: autoscaler.increase(random.randint(1, 2))),
            (8, lambda: autoscaler.release(box)),
            (2, lambda: autoscaler.release(box, taint=False)),
            (1, autoscaler.decrease),
            (1, autoscaler.restart),
            (3, world.restart),
            (2, lambda: setattr(world.api, "up", not world.api.up or random.random() < 0.5)),
            (1, lambda: world.fleet.disconnect(world.now)),
            (0.5, lambda: setattr(world, "watch_hangs", random.random() < 0.3)),
            (0.5, lambda: setattr(world.client, "loses_replies", random.random() < 0.3)),
            (5, lambda: self.set_fault(box, random.choice(FAULTS), random.random() < 0.4)),
            (1, lambda: setattr(box.faults, "packets_to_lose", random.randint(1, 8))),
            (2, lambda: box.open_to_pods and box.on and world.api.pods.update({box.name: "job"})),
            (1, lambda: world.api.pods.pop(box.name, None)),
            (2, lambda: box.switch(not box.on)),
            (1, lambda: box.taint(SOFT)),
            (0.3, lambda: box.annotate(names.KEEP_AWAKE_ANNOTATION, random.choice(("true", None)))),
            (0.5, lambda: box in world.rules.kept_off and box.has_node and world.api.delete("nodes", box.name)),
            (0.5, lambda: self.claim(box, random.choice((Want.ON, Want.EXCLUSIVE, None)))),
            (2, lambda: self.by_hand(lambda person: person.shut_down(box))),
            (2, lambda: self.by_hand(lambda person: person.wake(box, random.choice((None, 60))))),
        ]
        weights, actions = zip(*weighted, strict=True)
        with suppress(MetalwakeError):
            random.choices(actions, weights)[0]()

    def set_fault(self, box, fault, value):
        """Each machine keeps one witness. With no BMC, no kubelet and no network, on and off are the same sight."""
        silences_all = fault == "unplugged" or (box.firewalled and fault == "kubelet_broken")
        if box.has_bmc or not silences_all:
            setattr(box.faults, fault, value)

    def claim(self, box, want):
        if self.world.fleet.opened:
            event = Claim("feature", want, "a feature wants it", lasting=True) if want else Withdrawal("feature")
            self.world.fleet.advance(self.world.member(box), event, self.world.now)

    def by_hand(self, act):
        """The faults go on while a module runs, and so may a second module."""
        if self.depth < 2:
            person = Person(self.world, self.random, lambda: self.random.random() < 0.2 and self.disturb())
            person.calls_left = self.random.choice((self.random.randint(1, 20), 10**6, 10**6))
            kept_off = len(self.world.rules.kept_off)
            self.depth += 1
            try:
                with suppress(Killed):
                    act(person)
            finally:
                self.depth -= 1
            self.shutdowns += len(self.world.rules.kept_off) > kept_off

    def calm(self):
        world = self.world
        world.api.up, world.watch_hangs, world.client.loses_replies = True, False, False
        world.run(600)
        for box in world:
            self.claim(box, None)
        self.autoscaler.restart()
        world.run(600)


def test_no_rule_is_broken_and_the_faults_leave_enough_to_check():
    runs = [Chaos(seed) for seed in range(60)]
    assert sum(box.power_offs for run in runs for box in run.world) > 100
    assert sum(run.shutdowns for run in runs) > 40


@pytest.mark.parametrize("seed", range(100, 160))
def test_no_machine_is_stranded(seed):
    chaos = Chaos(seed)
    chaos.calm()
    world = chaos.world
    for box in world:
        member = world.member(box)
        usable = box.on and box.open_to_pods and member.phase is Phase.ON
        at_rest = not box.on and member in world.pool.wakeable
        reported = summarize(box.node).problem if box.has_node else member.record.problem
        assert usable or at_rest or reported or member.phase is Phase.SHUT_DOWN, (box, member.state)

    for box in world:
        box.faults, box.firewalled = Faults(), False
        if not box.has_node:
            box.reboot()
    world.run(60)
    for box in world:
        if world.member(box).record.shut_down:
            Person(world).wake(box)
    chaos.autoscaler.wanted_pods = 4
    world.every_step.append(chaos.autoscaler.loop)
    world.run_until(lambda: all(box.on and box.has_work for box in world))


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
    ("flaw", "rule"),
    [
        (("engine.worker.undrained_pods", lambda *_: []), "undrained work"),
        (("engine.observations.may_be_restarting", lambda *_: False), "called off"),
        (("engine.machine.Machine.copy_write", lambda self: None), "shutdown by hand was undone"),
        (("engine.operations.missing_devices", lambda *_: []), "woken without need"),
    ],
)
def test_the_rules_notice_a_flawed_engine(monkeypatch, flaw, rule):
    monkeypatch.setattr(f"{names.__package__}.{flaw[0]}", flaw[1])
    with pytest.raises(RuleBroken, match=rule):
        Soak(Random(1)).run(2000)
