"""200 cycles of simulated machines, with the real service and API server. The soak plays Cluster Autoscaler."""

from __future__ import annotations

import time
from contextlib import suppress
from functools import partial
from random import Random

import grpc

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import POD
from benchmarks.figure import Figure
from benchmarks.loopback import admit, empty_rack
from benchmarks.soak.ledger import Ledger, shuffled
from lab.control_plane import ControlPlane
from lab.host import eventually, run
from lab.rack import Rack
from lab.stand_ins.machine import SimulatedMachine

CYCLES, MACHINES = 200, 16
KILLS = ["kill -9 while waking", "kill -9 while stopping"]
FAULTS = ["lost packets", "no boot", "power cut", "late pod", "API outage while waking", "API outage while stopping"]
_TIMING = {"boot": 8, "quarantine": 1}
_ALL = 10**6


class Round:
    """Wakes `count` machines and puts them back to sleep, with one fault."""

    def __init__(self, plane: ControlPlane, rack: Rack, chance: Random, fault: str, count: int) -> None:
        self.plane, self.rack, self.chance, self.fault, self.count = plane, rack, chance, fault, count

    def play(self) -> None:
        machines = self.rack.machines
        boots = [machine.boots for machine in machines]
        self._sleep(self._wake())
        eventually(lambda: all(machine.phase == "asleep" and machine.tainted for machine in machines))
        assert not any(machine.is_on for machine in machines), "A machine that counts as asleep is on."
        booted = sum(machine.boots for machine in machines) - sum(boots)
        assert (booted, self.rack.target) == (self.count, 0), f"{booted} boots for {self.count} requests."

    def _wake(self) -> list[SimulatedMachine]:
        rack = self.rack
        for machine in rack.machines:
            lost = {"lost packets": self.chance.randint(1, 5), "no boot": _ALL}.get(self.fault, 0)
            machine.packets_to_lose, machine.boot_seconds = machine.packets + lost, self.chance.uniform(0.1, 1)
        rack.increase(self.count)
        if self.fault == "no boot":
            dead = self.chance.choice(eventually(lambda: [one for one in rack.machines if one.phase == "waking"]))
            for machine in rack.machines:
                machine.packets_to_lose *= machine is dead
        self._interrupt("waking")

        def in_service() -> list[SimulatedMachine]:
            found = [machine for machine in rack.machines if machine.phase == "on" and not machine.tainted]
            return found if len(found) >= self.count else []

        serving = eventually(in_service)
        for machine in serving:
            assert machine.is_on, f"{machine.name} is open to pods, and off."
            assert machine.node["status"]["allocatable"]["nvidia.com/gpu"] == "1", f"{machine.name} lacks its GPU."
        return serving

    def _sleep(self, serving: list[SimulatedMachine]) -> None:
        rack, victim = self.rack, self.chance.choice(serving)
        if self.fault == "power cut":
            run(*victim.power["command"]["powerOff"])
            serving.remove(victim)
        if self.fault == "late pod":
            rack.add_pod("late", nodeName=victim.name)
            rack.cluster.patch(POD, "late", {"status": {"phase": "Running"}}, "default", subresource="status")
        for machine in serving:
            machine.taint()
        self._release(serving)
        self._interrupt("stopping")
        if self.fault == "late pod":
            time.sleep(3)
            assert victim.is_on, f"{victim.name} was powered off under a pod."
            rack.cluster.delete(POD, "late", "default")

    def _release(self, machines: list[SimulatedMachine]) -> None:
        def accepted(machine: SimulatedMachine) -> bool:
            with suppress(grpc.RpcError):
                self.rack.delete(machine)
                return True
            return False

        for machine in machines:
            eventually(partial(accepted, machine))

    def _interrupt(self, moment: str) -> None:
        if not self.fault.endswith(moment):
            return
        time.sleep(self.chance.uniform(0, 0.5))
        if self.fault in KILLS:
            self.rack.start()
        else:
            self.plane.stop_api()
            time.sleep(self.chance.uniform(0, 2))
            self.plane.start_api()


def soak(chance: Random, cycles: int) -> tuple[int, list[Figure]]:
    ledger = Ledger()
    with empty_rack() as (plane, rack):

        def play(fault: str, count: int) -> None:
            try:
                Round(plane, rack, chance, fault, count).play()
            except Exception as error:
                error.add_note(f"With the fault: {fault}. The service's log ends:\n{rack.log('service')[-5000:]}")
                raise
            ledger.note(fault, count, rack.service.pid, run)

        for _ in range(MACHINES):
            admit(rack.cluster, rack.add(devices={"nvidia.com/gpu": "1"}).name)
        rack.configure(timing=_TIMING)
        rack.start()
        # Kills come first, because growth shows only in a process that lives on.
        for fault in KILLS * 2:
            play(fault, chance.randint(4, 8))
        play("none", MACHINES)
        faults = shuffled(chance, FAULTS)
        while ledger.cycles < cycles - MACHINES:
            play(next(faults), chance.randint(4, 8))
        # Those that have failed are woken last, so only this shows that they are not stranded.
        play("none", MACHINES)
    return ledger.cycles, list(ledger.growth())
