"""What a soak has done, and the service's size after each round."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from random import Random
from statistics import median

from benchmarks.figure import Figure
from benchmarks.probes import proc_field

# Pools of threads and connections fill as they are needed, and the allocator keeps some slack.
_ALLOWED_GROWTH = (("memory", "MiB", 1), ("threads", "", 2), ("descriptors", "", 2))


def shuffled(chance: Random, faults: Sequence[str]) -> Iterator[str]:
    """Every fault comes once before any comes again."""
    while True:
        yield from chance.sample(faults, len(faults))


class Ledger:
    def __init__(self) -> None:
        self.cycles = 0
        self._sizes: list[tuple[float, int, int]] = []
        self._pid: object = None

    def note(self, fault: str, cycles: int, pid: object, run: Callable[..., str]) -> None:
        """`run` runs a command where the service is."""
        if pid != self._pid:
            self._sizes, self._pid = [], pid
        status, descriptors = run("cat", f"/proc/{pid}/status"), run("ls", f"/proc/{pid}/fd").split()
        size = proc_field(status, "VmRSS") / 1024, proc_field(status, "Threads"), len(descriptors)
        self._sizes.append(size)
        self.cycles += cycles
        print(f"  {self.cycles:4} {fault:28}" + "{:6.1f} MiB {:3} threads {:3} descriptors".format(*size), flush=True)

    def growth(self) -> Iterator[Figure]:
        """The median in the second half of the service's life, less that in the first. A peak may be a job's pipes."""
        half = len(self._sizes) // 2
        assert half >= 2, "Too few rounds to tell growth. Raise SOAK_CYCLES."
        for (what, unit, allowed), sizes in zip(_ALLOWED_GROWTH, zip(*self._sizes, strict=True), strict=True):
            yield Figure(f"growth in {what}", median(sizes[half:]) - median(sizes[:half]), unit, at_most=allowed)
