"""10,000 cycles of the real engine in simulated time, each with a fault. It raises at the first broken rule."""

from __future__ import annotations

from random import Random

from benchmarks.figure import Figure
from lab.simulation.soak import Soak

CYCLES = 10_000


def soak(chance: Random, cycles: int) -> tuple[int, list[Figure]]:
    run = Soak(chance)
    run.run(cycles)
    for fault, count in sorted(run.cycles.items()):
        print(f"  {count:6} {fault}")
    return run.cycles.total(), []
