"""site.yml with nothing to change, for 100 simulated hosts: beside the released version, and beside 10 hosts."""

from __future__ import annotations

import resource
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.figure import Figure
from benchmarks.probes import api_calls, timed
from lab import release
from lab.host import CHECKOUT
from lab.playbooks import changed_tasks
from lab.simulated_site import simulated_site

FEW, MANY = 10, 100


class _Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    api_calls: float


def _cpu_of_ended_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _cost(hosts: int, tree: Path = CHECKOUT) -> _Cost:
    with simulated_site(hosts, tree=tree) as site:

        def run() -> None:
            output = site.play()
            assert not changed_tasks(output), output

        calls, cpu = api_calls(site.plane), _cpu_of_ended_children()
        return _Cost(timed(run), _cpu_of_ended_children() - cpu, api_calls(site.plane) - calls)


def measure() -> Iterator[Figure]:
    few, many, released = _cost(FEW), _cost(MANY), _cost(MANY, release.tree())
    what = f"site.yml, {MANY} hosts / the release"
    yield Figure(f"{what}: time", many.seconds, "s", released.seconds, max_ratio=0.4)
    yield Figure(f"{what}: CPU", many.cpu_seconds, "s", released.cpu_seconds, max_ratio=0.4)
    what = f"site.yml, {MANY} hosts / {FEW} hosts"
    yield Figure(f"{what}: time", many.seconds, "s", few.seconds, max_ratio=MANY / FEW)
    yield Figure(f"{what}: API calls", many.api_calls, "", few.api_calls, max_ratio=MANY / FEW)
