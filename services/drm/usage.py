"""Turns the counters of one card's clients into its use, by engine and by process."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..gpus.readings import Engine, Gpu, GpuProcess, MemoryRegion
from .card import Card
from .fdinfo import Client, Counter

Opened = tuple[int, Client]
"""A client with the process that it is booked to."""


@dataclass(frozen=True)
class Use:
    """The fields that cover the whole card are empty unless every process could be seen and measured."""

    processes: tuple[GpuProcess, ...] | None = None
    engines: Mapping[str, Engine] = field(default_factory=dict)
    utilization: float | None = None
    memory: tuple[MemoryRegion, ...] = ()
    busy: bool = False

    def added_to(self, gpu: Gpu) -> Gpu:
        """What the driver says about the whole card wins over our sums."""
        return replace(
            gpu,
            processes=self.processes,
            engines=self.engines,
            utilization=self.utilization if gpu.utilization is None else gpu.utilization,
            memory_regions=gpu.memory_regions or self.memory,
        )


def _sum(values: Iterable[int | None]) -> int | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


class Usage:
    def __init__(self, card: Card) -> None:
        self._card = card
        self._names = card.engine_names
        self._at: float | None = None
        self._was_complete = False
        self._busy: dict[tuple[str, str], int] = {}
        self._clocks: dict[str, int] = {}
        # Our own sums, which do not fall when a client leaves.
        self._card_seconds: dict[str, float] = {}
        self._process_seconds: dict[int, dict[str, float]] = {}
        self._regions: set[str] = set()
        self.last = Use()

    def asleep(self, pids: Iterable[int]) -> Use:
        """For a suspended card whose fdinfo may not be read."""
        # The engines' clock may stand still or start again meanwhile, so no rate can span the sleep.
        self._at = None
        engines = {name: Engine(0, seconds) for name, seconds in self._card_seconds.items()}
        self.last = Use(tuple(GpuProcess(pid, None) for pid in sorted(set(pids))), engines)
        return self.last

    def measure(self, opened: Sequence[Opened], now: float, *, complete: bool) -> Use:
        if not opened and not complete:
            self.last = Use()
            return self.last
        elapsed = now - self._at if self._at is not None and now > self._at else None
        ticks = self._advance_clocks(opened)
        by_pid: defaultdict[int, list[Client]] = defaultdict(list)
        for pid, client in opened:
            by_pid[pid].append(client)
        busy: dict[tuple[str, str], int] = {}
        work = {pid: self._work(clients, busy, ticks, elapsed) for pid, clients in by_pid.items()}
        processes = tuple(self._process(pid, by_pid[pid], work[pid], elapsed) for pid in sorted(by_pid))
        self._process_seconds = {pid: seconds for pid, seconds in self._process_seconds.items() if pid in by_pid}
        self._busy, self._at, self._was_complete = busy, now, complete
        use = Use(processes, busy=any(seconds for one in work.values() for seconds in one.values()))
        # An older kernel's fdinfo names no client, and has no figures.
        if complete and all(client.id for _pid, client in opened):
            use = self._with_totals(use, work.values(), elapsed)
        self.last = use
        return use

    def _advance_clocks(self, opened: Sequence[Opened]) -> dict[str, int]:
        """How far each engine's clock has run. All clients of a card show the same one."""
        clocks = {name: one.clock for _pid, client in opened for name, one in client.counters.items() if one.clock}
        ticks = {name: clock - self._clocks[name] for name, clock in clocks.items() if name in self._clocks}
        self._clocks = clocks
        return ticks

    def _work(
        self, clients: list[Client], busy: dict[tuple[str, str], int], ticks: Mapping[str, int], elapsed: float | None
    ) -> dict[str, float | None]:
        """Seconds on each engine since the last scan, or None where that cannot be told. Fills `busy`."""
        work: dict[str, float | None] = {}
        for client in clients:
            for engine, counter in client.counters.items():
                # A client that was not there at the last scan has done all its work since.
                before = self._busy.get((client.id, engine), 0 if self._was_complete else None)
                # A counter may dip for a moment.
                held = busy[client.id, engine] = max(counter.busy, before or 0)
                seconds = None if before is None else _seconds(held - before, counter, ticks.get(engine, 0), elapsed)
                name = self._names.get(engine, engine)
                so_far = work.get(name, 0.0)
                work[name] = None if seconds is None or so_far is None else so_far + seconds
        return work

    def _process(
        self, pid: int, clients: list[Client], work: Mapping[str, float | None], elapsed: float | None
    ) -> GpuProcess:
        totals = self._process_seconds.setdefault(pid, {})
        # Engines that it has never used would only multiply its series.
        nanoseconds: defaultdict[str, float] = defaultdict(float)
        for client in clients:
            for engine, counter in client.counters.items():
                if counter.busy:
                    name = self._names.get(engine, engine)
                    nanoseconds[name] += counter.busy / counter.capacity if counter.clock is None else 0
        engines = {}
        for name, seconds in work.items():
            if name in totals:
                totals[name] += seconds or 0
            elif name in nanoseconds:
                totals[name] = nanoseconds[name] / 1e9 or seconds or 0.0
            else:
                continue
            engines[name] = Engine(_percent(seconds, elapsed), totals[name] or None)
        vram, system = _sum(client.vram for client in clients), _sum(client.system for client in clients)
        return GpuProcess(pid, vram, system, engines)

    def _with_totals(self, use: Use, works: Iterable[Mapping[str, float | None]], elapsed: float | None) -> Use:
        by_engine: dict[str, list[float | None]] = {name: [] for name in (*self._card.engines(), *self._card_seconds)}
        for work in works:
            for name, seconds in work.items():
                by_engine.setdefault(name, []).append(seconds)
        engines = {}
        for name, parts in by_engine.items():
            seconds = None if None in parts or elapsed is None else min(elapsed, sum(filter(None, parts)))
            if seconds is not None:
                self._card_seconds[name] = self._card_seconds.get(name, 0) + seconds
            engines[name] = Engine(_percent(seconds, elapsed), self._card_seconds.get(name))
        if not self._card.clients_tell_all:
            return replace(use, engines=engines)
        shares = [engine.utilization for engine in engines.values()]
        unknown = None in shares or (use.processes and not shares)
        busiest = None if unknown else max(filter(None, shares), default=0)
        return replace(use, engines=engines, utilization=busiest, memory=self._memory(use.processes or ()))

    def _memory(self, processes: Sequence[GpuProcess]) -> tuple[MemoryRegion, ...]:
        sums = {
            "vram": _sum(process.memory_bytes for process in processes),
            "system": _sum(process.system_memory_bytes for process in processes),
        }
        self._regions.update(name for name, used in sums.items() if used is not None)
        return tuple(MemoryRegion(name, used or 0) for name, used in sums.items() if name in self._regions)


def _seconds(growth: int, counter: Counter, ticks: int, elapsed: float | None) -> float | None:
    if elapsed is None or (counter.clock is not None and ticks <= 0):
        return None
    seconds = growth / 1e9 if counter.clock is None else growth / ticks * elapsed
    return min(elapsed, seconds / counter.capacity)


def _percent(seconds: float | None, elapsed: float | None) -> float | None:
    return None if seconds is None or elapsed is None else min(100.0, 100 * seconds / elapsed)
