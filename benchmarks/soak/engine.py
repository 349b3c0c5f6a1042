"""10,000 cycles of the real engine in simulated time, each with a fault. Then faults that overlap."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from random import Random

from benchmarks.figure import Figure
from lab.simulation.chaos import Chaos
from lab.simulation.claimed import ClaimedWorld
from lab.simulation.soak import Soak
from lab.simulation.warm import WarmWorld, random_group
from lab.simulation.world import World

CYCLES = 10_000
_CYCLES_FOR_EACH_CHAOS = 5


def chaos(seed: int) -> Chaos:
    """A third each: plain, with a schedule and spares, and with reservations and rollouts. Half have repairs."""
    worlds: list[Callable[..., World]] = [
        World,
        partial(WarmWorld, group=random_group(Random(seed), 15)),
        partial(ClaimedWorld, busy_seconds=900, upkeep={"rolloutTime": 300}),
    ]
    return Chaos(seed, with_repairs=seed % 8 < 4, make_world=worlds[seed % 3])


def soak(chance: Random, cycles: int) -> tuple[int, list[Figure]]:
    run = Soak(chance)
    run.run(cycles)
    for fault, count in sorted(run.cycles.items()):
        print(f"  {count:6} {fault}")
    first = chance.randrange(10**6)
    for seed in range(first, first + cycles // _CYCLES_FOR_EACH_CHAOS):
        try:
            chaos(seed).recover()
        except Exception as error:
            error.add_note(f"In {__name__}.chaos({seed}).")
            raise
    print(f"  and {cycles // _CYCLES_FOR_EACH_CHAOS} runs of 60 faults that overlap")
    return run.cycles.total(), []
