"""Seeded faults that overlap, with `wake` and `shutdown` racing the service and each other."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import fields
from random import Random
from typing import get_args

from ansible_collections.metalwake.k8s.plugins.module_utils import names
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import Object
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.claims import Claim, Want, Withdrawal
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.maintenance_note import summarize_maintenance
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.record import Phase, Record
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.summary import summarize
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.plugins.module_utils.repair.words import AT_ONCE
from lab.simulation.autoscaler import SimulatedAutoscaler
from lab.simulation.box import SOFT, Box, Breakdown, Cure, Faults, Symptom
from lab.simulation.maintainer import Maintainer
from lab.simulation.person import Killed, Person
from lab.simulation.rules import require
from lab.simulation.world import STEP, World

_FAULTS = [one.name for one in fields(Faults) if one.type == "bool"]
_BREAKDOWNS: tuple[Symptom, ...] = ("GPU", "GPU", "GPU", "hardware", "missing GPU", "kubelet", "hung")
_CURES: tuple[Cure, ...] = get_args(Cure)
_TIMING = {"boot": 100, "devices": 30, "drain": 20, "powerOff": 80, "refusalPause": 10, "quarantine": 20}
_REPAIR = {"unreachable": 60, "verify": 60, "settle": 15, "probation": 100}
_CONSENTS: dict[str, Object] = {
    "m0": {"repair": {}},
    "m1": {"repair": {}},
    "m3": {"repair": {"cutPower": True, "outOfServiceTaint": True}},
}


class Chaos:
    """m0 has no BMC, m1 and m3 have one, and m2 has neither that nor a port that we can reach."""

    def __init__(self, seed: int, *, with_repairs: bool = False, make_world: Callable[..., World] = World) -> None:
        self._random = random = Random(seed)
        self._with_repairs = with_repairs
        self.world = world = make_world(
            4,
            on=bool(seed % 2),
            chance=random,
            timing=_TIMING,
            machines=_CONSENTS if with_repairs else None,
            repair={**_REPAIR, "maxFailing": (0.4, 1)[seed // 2 % 2]},
            prepare=_put_up_firewall,
        )
        self._autoscaler = SimulatedAutoscaler(world)
        self._modules_running = self.shutdowns = 0
        for _round in range(60):
            self._disturb()
            world.run(STEP * random.choice((0, 1, 1, 2, 8)))

    def recover(self) -> None:
        """Once all is calm, every machine is usable, wakeable or reported. With its faults gone, it serves again."""
        world = self.world
        world.api.up, world.watch_hangs, world.client.loses_replies = True, False, False
        world.run(600)
        for box in world:
            self._claim(box, None)
        self._autoscaler.restart()
        world.run(600)
        for box in world:
            member, summary = world.member(box), summarize(box.node) if box.has_node else None
            usable = box.on and box.open_to_pods and member.phase is Phase.ON
            at_rest = not box.on and member in world.pool.wakeable
            problem = summary.problem if summary else member.record.problem
            in_maintenance = summarize_maintenance(box.node, world.now) if box.has_node else _is_closed(member.record)
            # That a repair ends is shown below.
            # A lasting claim tries a broken machine again after each quarantine, which hides its problem for a while.
            retried = member.phase is Phase.WAKING and member.record.failures and member.record.lasting_claims
            reported = problem or retried or in_maintenance or world.repair(box).stage
            require(usable or at_rest or reported or member.phase is Phase.SHUT_DOWN, box, f"stranded: {member.state}")
            box.faults, box.firewalled, box.breakdown = Faults(), False, None
            if not box.has_node:
                box.reboot()
        world.api.protected.clear()
        world.run(60)
        without_node = [box for box in world if not box.has_node]
        self._end_maintenance(world)
        for box in world:
            if world.member(box).record.shut_down or (box in without_node and _is_closed(world.member(box).record)):
                Person(world).wake(box)
        if self._with_repairs:
            if without_node:
                world.run(60)
                self._end_maintenance(without_node)
            for box in world:
                box.annotate(names.KEEP_AWAKE_ANNOTATION, None)
            world.every_step += [world.hand_back_mended, self._switch_on_what_fails_together]
        self._autoscaler.wanted_pods = len(world.boxes)
        world.every_step.append(self._autoscaler.loop)
        # A machine that has failed often waits long before it is tried again.
        last_pause_ends = max(world.now, *(world.member(box).record.no_wake_before for box in world))
        world.run_until(lambda: all(box.on and box.has_work for box in world), last_pause_ends - world.now + 3600)

    def _end_maintenance(self, boxes: Iterable[Box]) -> None:
        for box in boxes if self._with_repairs else ():
            maintainer = Maintainer(self.world)
            maintainer.take_over = True
            with suppress(MetalwakeError):
                maintainer.hand_back(box)

    def _switch_on_what_fails_together(self) -> None:
        """Repair leaves these machines to a person, and says so."""
        for box in self.world:
            if not box.on and AT_ONCE in self.world.repair(box).waits_for:
                box.switch(True)

    def _disturb(self) -> None:
        world, random, autoscaler = self.world, self._random, self._autoscaler
        box = random.choice(list(world))
        weighted: list[tuple[float, Callable[[], object]]] = [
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
            (5, lambda: _set_fault(box, random.choice(_FAULTS), random.random() < 0.4)),
            (1, lambda: setattr(box.faults, "packets_to_lose", random.randint(1, 8))),
            (2, lambda: world.api.pods.update({box.name: "job"} if box.open_to_pods and box.on else {})),
            (1, lambda: world.api.pods.pop(box.name, None)),
            (2, lambda: box.switch(not box.on)),
            (1, lambda: box.taint(SOFT)),
            (0.3, lambda: box.annotate(names.KEEP_AWAKE_ANNOTATION, random.choice(("true", None)))),
            (0.5, lambda: self._delete_node(box)),
            (0.5, lambda: self._claim(box, random.choice((Want.ON, Want.EXCLUSIVE, None)))),
            (2, lambda: self._by_hand(lambda person: person.shut_down(box))),
            (2, lambda: self._by_hand(lambda person: person.wake(box, random.choice((None, 60))))),
        ]
        if self._with_repairs:
            weighted += [
                (5, lambda: self._break_down(box)),
                (0.5, lambda: world.api.protected.symmetric_difference_update({box.name})),
                (0.5, box.reboot),
                (
                    2,
                    lambda: self._by_hand(
                        lambda person: person.maintain(box, self._disturb, reboot=random.random() < 0.7)
                    ),
                ),
                (2, lambda: self._by_hand(lambda person: person.hand_back(box))),
                (0.5, world.hand_back_mended),
                (4, lambda: world.run(100) if not self._modules_running else None),
            ]
        weights, actions = zip(*weighted, strict=True)
        with suppress(MetalwakeError):
            random.choices(actions, weights)[0]()

    def _break_down(self, box: Box) -> None:
        random, kind = self._random, self._random.choice(_BREAKDOWNS)
        if box.name in _CONSENTS and (box.has_bmc or kind != "hung"):
            cure = random.choice(_CURES)
            box.breakdown = Breakdown(kind, cure, random.choice((0, 0, 30))) if random.random() < 0.8 else None

    def _delete_node(self, box: Box) -> None:
        # The firewalled machine's Node is its only witness.
        if box in self.world.rules.kept_off and box.has_node and not box.firewalled:
            self.world.api.delete("nodes", box.name)

    def _claim(self, box: Box, want: Want | None) -> None:
        if self.world.fleet.opened:
            event = Claim("feature", want, "a feature wants it", lasting=True) if want else Withdrawal("feature")
            self.world.fleet.advance(self.world.member(box), event, self.world.now)

    def _by_hand(self, act: Callable[[Maintainer], object]) -> None:
        """The faults go on while a module runs, and so may a second module."""
        if self._modules_running == 2:
            return
        random, kept_off = self._random, len(self.world.rules.kept_off)
        person = Maintainer(self.world, random, lambda: self._disturb() if random.random() < 0.2 else None)
        person.calls_left = random.choice((random.randint(1, 20), 10**6, 10**6))
        self._modules_running += 1
        try:
            with suppress(Killed):
                act(person)
        finally:
            self._modules_running -= 1
        self.shutdowns += len(self.world.rules.kept_off) > kept_off


def _is_closed(record: Record) -> bool:
    """By a repair or a maintenance, so that nothing wakes it. If its Node is gone too, `status` reports that."""
    return record.want is Want.CLOSED


def _put_up_firewall(world: World) -> None:
    world.boxes["m2"].firewalled = True


def _set_fault(box: Box, fault: str, value: bool) -> None:
    """Each machine keeps one witness. With no BMC, no kubelet and no network, on and off look the same."""
    silences_all = fault == "unplugged" or (box.firewalled and fault == "kubelet_broken")
    if box.has_bmc or not silences_all:
        setattr(box.faults, fault, value)
