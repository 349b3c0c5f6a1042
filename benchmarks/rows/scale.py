"""site.yml with nothing to change, for 100 simulated hosts beside 10."""

from __future__ import annotations

import time
from collections.abc import Iterator

from benchmarks.figure import Figure
from benchmarks.probes import api_calls
from lab.playbooks import changed_tasks
from lab.simulated_site import simulated_site

FEW, MANY = 10, 100


def _cost(hosts: int) -> tuple[float, float]:
    with simulated_site(hosts) as site:
        calls, started = api_calls(site.plane), time.perf_counter()
        output = site.play()
        seconds = time.perf_counter() - started
        assert not changed_tasks(output), output
        return seconds, api_calls(site.plane) - calls


def measure() -> Iterator[Figure]:
    for what, unit, few, many in zip(("time", "API calls"), ("s", ""), _cost(FEW), _cost(MANY), strict=True):
        yield Figure(f"site.yml, {MANY} hosts / {FEW} hosts: {what}", many, unit, few, max_ratio=MANY / FEW)
