"""Sleep and wake cycles with random faults. SOAK_SEED chooses others, SOAK_CYCLES how many. See docs/performance.md."""

from __future__ import annotations

import importlib
import os
import random
import time

from benchmarks.runner import main


def soak(name: str) -> bool:
    """A soak is a module whose `soak(random, cycles)` returns its cycles and figures, or raises."""
    seed, started = os.environ.get("SOAK_SEED", "1"), time.monotonic()
    print(f"\nSoak {name}, seed {seed}", flush=True)
    module = importlib.import_module(f"benchmarks.soak.{name}")
    cycles, growth = module.soak(random.Random(seed), int(os.environ.get("SOAK_CYCLES", module.CYCLES)))
    print(f"{cycles} cycles in {time.monotonic() - started:.0f} s: none stranded, none woken without need.")
    print(*growth, sep="\n", flush=True)
    return not any(figure.missed for figure in growth)


if __name__ == "__main__":
    main("benchmarks.soak", __doc__, ["engine", "simulated"], ["real"], soak)
