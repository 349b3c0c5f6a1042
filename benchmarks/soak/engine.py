"""10,000 cycles of the real engine in simulated time, each with a fault. Then faults that overlap."""

from __future__ import annotations

from random import Random

from benchmarks.figure import Figure
from lab.simulation.chaos import Chaos
from lab.simulation.soak import Soak

CYCLES = 10_000
_CYCLES_FOR_EACH_CHAOS = 5


def soak(chance: Random, cycles: int) -> tuple[int, list[Figure]]:
    run = Soak(chance)
    run.run(cycles)
    for fault, count in sorted(run.cycles.items()):
        print(f"  {count:6} {fault}")
    first = chance.randrange(10**6)
    for seed in range(first, first + cycles // _CYCLES_FOR_EACH_CHAOS):
        try:
            Chaos(seed, with_repairs=seed % 8 < 4).recover()
        except Exception as error:
            error.add_note(f"In Chaos({seed}, with_repairs={seed % 8 < 4}).")
            raise
    print(f"  and {cycles // _CYCLES_FOR_EACH_CHAOS} runs of 60 faults that overlap")
    return run.cycles.total(), []
