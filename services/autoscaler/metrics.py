"""Prometheus metrics, read from the fleet at each scrape."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from .fleet import Fleet
from .record import Failure, Phase

_MACHINE = ["node", "group"]


class FleetCollector(Collector):
    """Takes no lock: a state is immutable, and the set of machines is fixed."""

    def __init__(self, fleet: Fleet, failures: Mapping[tuple[str, Failure], int]) -> None:
        self._fleet = fleet
        self._failures = failures

    def collect(self) -> Iterator[Metric]:
        def gauge(name: str, meaning: str, *more_labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"metalwake_machine_{name}", meaning, labels=[*_MACHINE, *more_labels])

        def counter(name: str, meaning: str, *more_labels: str) -> CounterMetricFamily:
            return CounterMetricFamily(f"metalwake_machine_{name}", meaning, labels=[*_MACHINE, *more_labels])

        phases = gauge("state", "1 for the state that the machine is in.", "state")
        held = gauge("held", "1 while something keeps the machine awake.")
        boot = gauge("boot_seconds", "Time from the last wake to a Ready Node.")
        asleep = counter("asleep_seconds", "Time spent asleep.")
        energy = counter("energy_saved_joules", "Time spent asleep, times the machine's idle watts.")
        wakes = counter("wakes", "Times that the machine was woken.")
        failures = counter("failures", "Failures since the service started.", "kind")
        now = time.time()
        for member in self._fleet.members.values():
            state, labels = member.state, [member.name, member.config.group]
            slept = state.asleep_seconds + (max(0, now - state.since) if state.phase is Phase.ASLEEP else 0)
            phases.add_metric([*labels, state.phase], 1)
            if state.phase is Phase.UNKNOWN:
                # Its counters are not known yet, and a 0 would read as a reset.
                continue
            held.add_metric(labels, bool(state.stays_awake))
            asleep.add_metric(labels, slept)
            wakes.add_metric(labels, state.wakes)
            if state.boot_seconds:
                boot.add_metric(labels, state.boot_seconds)
            if member.config.watts:
                energy.add_metric(labels, slept * member.config.watts)
            for kind in filter(None, Failure):
                failures.add_metric([*labels, kind], self._failures.get((member.name, kind), 0))
        yield from (phases, held, boot, asleep, energy, wakes, failures)

        sizes = GaugeMetricFamily("metalwake_group_target_size", "Machines that are on or waking.", labels=["group"])
        for group, pool in self._fleet.pools.items():
            sizes.add_metric([group], len(pool.counted))
        yield sizes
        watching = self._fleet.watched_since is not None
        yield GaugeMetricFamily("metalwake_autoscaler_api_connected", "1 while Nodes are being watched.", watching)
