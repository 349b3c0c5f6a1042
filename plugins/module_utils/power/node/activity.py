"""What is busy outside pods.

It adds up single processes. The load average and /proc/stat would count pods too, and in a container the whole host.
"""

from __future__ import annotations

import os
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from pathlib import Path

from ..holds import Hold
from .processes import Process
from .survey import Sort, Survey
from .text import first_few
from .work_rules import WorkRules

_STEP_SECONDS = 0.5
_BUSY_CORES = 0.05
_BUSY_BYTES_A_SECOND = 100_000
# Many quiet daemons must not add up to a load, so a service that uses less than this is left out.
_QUIET_CORES = 0.1


class _Reading:
    def __init__(self, rules: WorkRules, root: Path) -> None:
        self.survey = Survey(rules, root)
        self.time = time.monotonic()
        self.bytes_moved = {process.pid: process.bytes_moved() for process in self.survey.of_sort(Sort.SERVICE)}

    def cpu_seconds(self, process: Process) -> float:
        return process.cpu_ticks / os.sysconf("SC_CLK_TCK")

    def bytes_of(self, process: Process) -> float:
        return self.bytes_moved.get(process.pid, 0)


def activity_holds(rules: WorkRules, ignore: Collection[str], root: Path) -> list[Hold]:
    """Watches for `load_seconds`, but stops after a moment when nothing could turn out to be busy."""
    if "job" in ignore and "load" in ignore:
        return []
    # A job is named once: as a job, or else as load.
    loading = (Sort.OTHER, Sort.SERVICE, Sort.JOB) if "job" in ignore else (Sort.OTHER,)
    first = _Reading(rules, root)
    while True:
        time.sleep(_STEP_SECONDS)
        last = _Reading(rules, root)
        survey, cores = last.survey, _rates(first, last, _Reading.cpu_seconds)
        services = [] if "job" in ignore else survey.of_sort(Sort.SERVICE)
        load = (
            [] if "load" in ignore else _busiest(survey.of_sort(*loading), cores, min(_QUIET_CORES, rules.load_cores))
        )
        share = sum(used for _, used in load) / rules.load_cores
        if last.time - first.time >= rules.load_seconds or not (services or share >= 0.5):
            break
    busy = _busiest(services, cores, _BUSY_CORES)
    busy += _busiest(services, _rates(first, last, _Reading.bytes_of), _BUSY_BYTES_A_SECOND)
    jobs = first_few(f"{survey.describe(process)}, a service that is busy" for process, _ in busy)
    loads = first_few(f"{survey.describe(process)}, which keeps the CPU busy" for process, _ in load if share >= 1)
    return [Hold("job", reason) for reason in jobs] + [Hold("load", reason) for reason in loads]


def _rates(first: _Reading, last: _Reading, counter: Callable[[_Reading, Process], float]) -> dict[int, float]:
    """By process ID, how fast a counter grew."""

    def goes_on(process: Process) -> bool:
        same = last.survey.processes.get(process.pid)
        return same is not None and same.started == process.started

    growth = {pid: counter(last, process) for pid, process in last.survey.processes.items()}
    for process in first.survey.processes.values():
        # The kernel adds the whole count of a process that has ended to its parent's.
        heir = process if goes_on(process) else next(filter(goes_on, first.survey.ancestors(process)), None)
        if heir:
            growth[heir.pid] -= counter(first, process)
    return {pid: max(0, amount) / (last.time - first.time) for pid, amount in growth.items()}


def _busiest(processes: list[Process], rates: dict[int, float], least: float) -> list[tuple[Process, float]]:
    """For each service, session or container that reaches `least`: its busiest process, and its total."""
    totals: dict[str, float] = defaultdict(float)
    leaders: dict[str, Process] = {}
    for process in sorted(processes, key=lambda one: -rates[one.pid]):
        totals[process.cgroup] += rates[process.pid]
        leaders.setdefault(process.cgroup, process)
    return [(leader, totals[group]) for group, leader in leaders.items() if totals[group] >= least]
