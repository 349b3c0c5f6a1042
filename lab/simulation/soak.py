"""Sleep and wake cycles in simulated time. Each round wakes some machines and puts them back, with one fault."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from random import Random

from ansible_collections.metalwake.k8s.plugins.module_utils.engine.record import Phase
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.plugins.module_utils.names import POWER_STATE_ANNOTATION
from ansible_collections.metalwake.k8s.plugins.module_utils.repair.state import Stage
from lab.simulation.autoscaler import SimulatedAutoscaler
from lab.simulation.box import Box, Breakdown, Faults
from lab.simulation.maintainer import Maintainer
from lab.simulation.person import Killed, Person
from lab.simulation.rules import RuleBroken, require
from lab.simulation.world import STEP, World

MACHINES = 6
_TIMING = {"boot": 180, "devices": 30, "drain": 20, "powerOff": 80, "refusalPause": 10, "quarantine": 20}
_REPAIR = {"unreachable": 500, "verify": 60, "settle": 15, "probation": 60, "window": 7200}
_CONSENTS = {f"m{n}": {"repair": {"cutPower": bool(n % 2), "outOfServiceTaint": bool(n % 2)}} for n in range(MACHINES)}


class Soak:
    def __init__(self, chance: Random) -> None:
        self.chance = chance
        self.world = world = World(MACHINES, chance=chance, timing=_TIMING, machines=_CONSENTS, repair=_REPAIR)
        self.autoscaler, self.person = SimulatedAutoscaler(world), Person(world, chance)
        self.cycles: Counter[str] = Counter()
        """Machines that were woken for a pod and went back to sleep, by the round's fault."""
        self._spoiled: set[Box] = set()
        """The fault has made these useless for the moment, so that others are needed in their place."""
        world.every_step += [world.hand_back_mended, self.autoscaler.loop]
        world.rules.is_needed = self._is_needed
        self.faults: dict[str, Callable[[Box], None]] = {
            "lost packets": self._lose_packets,
            "no boot": lambda box: self._break(box, Faults(will_not_boot=True)),
            "no power-off": lambda box: self._break(box, Faults(will_not_stop=True), spoils=False),
            "login": lambda box: self._break(box, Faults(login=True), spoils=False),
            "dead BMC": lambda box: self._break(box, Faults(bmc_dead=True), spoils=False),
            "dead kubelet": lambda box: self._break(box, Faults(kubelet_broken=True)),
            "power cut": self._cut_power,
            "reboot": self._reboot,
            "late pod": self._bind_pod,
            "API outage": self._stop_api,
            "watch resets": self._reset_watch,
            "lost replies": self._lose_replies,
            "kill -9 of the service": self._kill_service,
            "Cluster Autoscaler restart": lambda box: self.autoscaler.restart(),
            "damaged annotation": self._damage_annotation,
            "shutdown and wake by hand": self._use_modules,
            "killed module": self._kill_module,
            "deleted Node": self._delete_node,
            "maintenance": self._maintain,
            "GPU fault": lambda box: self._break_down(box, Breakdown("GPU")),
            "GPU fault that needs a power cycle": lambda box: self._break_down(box, Breakdown("GPU", "power cycle")),
            "GPU fault at every boot": lambda box: self._break_down(box, Breakdown("GPU", "person")),
            "hardware fault": lambda box: self._break_down(box, Breakdown("hardware", "person")),
            "hung machine": lambda box: self._break_down(
                box, Breakdown("hung" if box.has_bmc else "kubelet", "power cycle")
            ),
        }

    def run(self, cycles: int) -> None:
        while self.cycles.total() < cycles:
            for name in self.chance.sample(list(self.faults), len(self.faults)):
                try:
                    self._round(name)
                except RuleBroken as error:
                    error.add_note(f"With the fault {name}, after {self.cycles.total()} cycles.")
                    raise
        # Those that have failed are woken last, so only this shows that none is stranded.
        self._serve(MACHINES)
        self._rest()

    def _round(self, fault: str) -> None:
        world, chance, count = self.world, self.chance, self.chance.randint(1, 3)
        for box in world:
            box.faults = Faults()
            box.boot_seconds, box.controller_lag = chance.randrange(15, 80, STEP), chance.choice((0, 0, 20))
        while_waking = chance.random() < 0.5
        if not while_waking:
            self._serve(count)
        self.autoscaler.wanted_pods = count if while_waking else 0
        world.run(STEP * chance.randint(0, 10))
        busy = [box for box in world if world.member(box).phase is not Phase.ASLEEP]
        self.faults[fault](chance.choice(busy or list(world)))
        if while_waking:
            self._serve(count)
        self._rest()
        self.cycles[fault] += count

    def _serve(self, count: int) -> None:
        self.autoscaler.wanted_pods = count
        self.world.run_until(lambda: sum(box.has_work and box.on for box in self.world) == count)
        # A wake that was rightly asked for may still be on its way.
        self.world.run_until(lambda: all(self.world.member(box).phase is not Phase.WAKING for box in self.world))

    def _rest(self) -> None:
        world = self.world
        self.autoscaler.wanted_pods = 0
        world.run_until(lambda: len(world.pool.wakeable) == MACHINES and all(map(self._sleeps, world)))
        self._spoiled.clear()

    def _sleeps(self, box: Box) -> bool:
        stored = self.world.stored(box)
        return not box.on and box.tainted() and stored is not None and stored.phase is Phase.ASLEEP

    def _is_needed(self) -> bool:
        useful = [box for box in self.world if box.on and box.off_at is None and box not in self._spoiled]
        return len(useful) < self.autoscaler.wanted_pods

    def _pass_time(self, most: int) -> None:
        self.world.run(self.chance.randint(STEP, most))

    def _lose_packets(self, box: Box) -> None:
        for one in self.world:
            one.faults.packets_to_lose = self.chance.randint(0, 3)

    def _break(self, box: Box, faults: Faults, *, spoils: bool = True) -> None:
        box.faults = faults
        self._spoiled |= {box} if spoils else set()
        self._pass_time(400)
        box.faults = Faults()

    def _break_down(self, box: Box, breakdown: Breakdown) -> None:
        """The service is killed now and then while it repairs the machine."""
        world, boots = self.world, box.boots
        # Each one starts the wait for an unreachable machine anew.
        kills = iter(range(3))
        if not box.on or box.off_at is not None:
            return
        box.breakdown = breakdown
        self._spoiled.add(box)

        def is_over() -> bool:
            if self.chance.random() < 0.02 and world.repair(box).stage and next(kills, None) is not None:
                world.restart()
            stage = world.repair(box).stage
            # A power cut in the round before makes this look like an outage, which is for a person to look at.
            is_for_person = stage is Stage.NEEDS_PERSON or bool(world.repairs.paused)
            return is_for_person or (stage in (Stage.NONE, Stage.PROBATION) and not box.symptom)

        world.run_until(is_over)
        require(box.boots - boots <= world.config.repair.attempts + 1, box, "restarted again and again")
        box.breakdown = None

    def _maintain(self, box: Box) -> None:
        """Every second run is killed, and run again."""
        maintainer = Maintainer(self.world, self.chance)
        maintainer.calls_left = self.chance.choice((self.chance.randint(1, 60), float("inf")))
        self._spoiled.add(box)
        with suppress(Killed, MetalwakeError):
            maintainer.maintain(box, lambda: self._pass_time(100))
            return
        maintainer.calls_left = float("inf")
        self._pass_time(200)
        maintainer.maintain(box)

    def _cut_power(self, box: Box) -> None:
        self._spoiled.add(box)
        box.switch(False)

    def _reboot(self, box: Box) -> None:
        self._spoiled.add(box)
        box.reboot()

    def _bind_pod(self, box: Box) -> None:
        """A pod that names its node passes every taint."""
        if box.lets_us_in and not self.autoscaler.wanted_pods:
            self.world.every_step.remove(self.autoscaler.loop)
            self.world.api.pods[box.name] = "late"
            self._pass_time(100)
            self.world.every_step.append(self.autoscaler.loop)

    def _stop_api(self, box: Box) -> None:
        self.world.api.up = False
        self._pass_time(600)
        self.world.api.up = True

    def _reset_watch(self, box: Box) -> None:
        for _reset in range(self.chance.randint(3, 20)):
            self.world.fleet.disconnect(self.world.now)
            self._pass_time(10)

    def _lose_replies(self, box: Box) -> None:
        self.world.client.loses_replies = True
        self._pass_time(40)
        self.world.client.loses_replies = False

    def _kill_service(self, box: Box) -> None:
        for _kill in range(self.chance.randint(1, 6)):
            self.world.restart()
            self._pass_time(20)

    def _damage_annotation(self, box: Box) -> None:
        self._spoiled.add(box)
        box.annotate(POWER_STATE_ANNOTATION, "{")
        self._pass_time(100)
        box.annotate(POWER_STATE_ANNOTATION, None)

    def _use_modules(self, box: Box, between: Callable[[], None] = lambda: None) -> None:
        self._spoiled.add(box)
        with suppress(MetalwakeError, Killed):
            self.person.shut_down(box)
        self.person.calls_left = float("inf")
        between()
        self._pass_time(200)
        self.person.wake(box, self.chance.choice((None, 400)))

    def _kill_module(self, box: Box) -> None:
        self.person.calls_left = self.chance.randint(1, 30)
        self._use_modules(box)

    def _delete_node(self, box: Box) -> None:
        def delete_and_restart() -> None:
            if not box.on:
                self.world.api.delete("nodes", box.name)
                self.world.restart()

        self._use_modules(box, delete_and_restart)
