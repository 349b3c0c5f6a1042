"""Prometheus metrics, read from the fleet at each scrape."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ...plugins.module_utils.engine.record import Failure, Phase
from ...plugins.module_utils.engine.summary import problems_of
from ...plugins.module_utils.history.activity import Activity, activity_of
from ...plugins.module_utils.repair.state import repair_of
from .groups import NodeGroups
from .repairs import Repairs

_MACHINE = ["node", "group"]


class FleetCollector(Collector):
    """Takes no lock: a state is immutable, and the set of machines is fixed."""

    def __init__(self, groups: NodeGroups, repairs: Repairs, failures: Mapping[tuple[str, Failure], int]) -> None:
        self._fleet, self._pools = groups.fleet, groups.pools
        self._repairs, self._failures = repairs, failures

    def collect(self) -> Iterator[Metric]:
        def gauge(name: str, meaning: str, *more_labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"metalwake_machine_{name}", meaning, labels=[*_MACHINE, *more_labels])

        def counter(name: str, meaning: str, *more_labels: str) -> CounterMetricFamily:
            return CounterMetricFamily(f"metalwake_machine_{name}", meaning, labels=[*_MACHINE, *more_labels])

        phases = gauge("state", "1 for the state that the machine is in.", "state")
        power = gauge("power", "1 for what was last observed: on, off or unknown.", "power")
        held = gauge("held", "1 while something keeps the machine awake.")
        boot = gauge("boot_seconds", "Time from the last wake to a Ready Node.")
        asleep = counter("asleep_seconds", "Time spent asleep.")
        energy = counter("energy_saved_joules", "Time spent asleep, times the machine's idle watts.")
        wakes = counter("wakes", "Times that the machine was woken.")
        failures = counter("failures", "Failures since the service started.", "kind")
        stages = gauge("repair", "1 for the stage that the machine's repair is in.", "stage")
        attempts = gauge("repair_attempts", "Attempts to repair the machine that count against its limit.")
        activities = gauge("activity", "1 for what the machine is doing, in the words of the report.", "activity")
        claims = gauge("claim_end_timestamp_seconds", "When a lasting claim ends, or 0.", "owner", "want")
        problems = gauge("problem", "1 for each thing that needs a person.", "problem", "fix")
        now = time.time()
        for member in self._fleet.members.values():
            record, labels = member.record, [member.name, member.config.group]
            slept = record.asleep_seconds + (max(0, now - record.since) if record.phase is Phase.ASLEEP else 0)
            phases.add_metric([*labels, member.phase], 1)
            for problem, fix in problems_of(member.node).items():
                problems.add_metric([*labels, problem, fix], 1)
            is_known = self._fleet.opened and not member.unreadable
            activities.add_metric([*labels, activity_of(record) if is_known else Activity.UNKNOWN], 1)
            if not is_known:
                # Its counters are not known yet, and a 0 would read as a reset.
                continue
            power.add_metric([*labels, record.power.state], 1)
            held.add_metric(labels, bool(record.stays_awake))
            asleep.add_metric(labels, slept)
            wakes.add_metric(labels, record.wakes)
            for claim in record.lasting_claims:
                claims.add_metric([*labels, claim.owner, claim.want], claim.until)
            if record.boot_seconds:
                boot.add_metric(labels, record.boot_seconds)
            if member.config.watts:
                energy.add_metric(labels, slept * member.config.watts)
            repair = repair_of(record)
            if repair.stage:
                stages.add_metric([*labels, repair.stage], 1)
            if member.config.repair is not None:
                attempts.add_metric(labels, len(repair.attempts))
            for kind in filter(None, Failure):
                failures.add_metric([*labels, kind], self._failures.get((member.name, kind), 0))
        yield from (phases, power, held, boot, asleep, energy, wakes, failures, stages, attempts)
        yield from (activities, claims, problems)
        paused = bool(self._repairs.paused)
        yield GaugeMetricFamily("metalwake_repair_paused", "1 while too many machines fail at once.", paused)

        sizes = GaugeMetricFamily("metalwake_group_target_size", "Machines that are on or waking.", labels=["group"])
        for group, pool in self._pools.items():
            sizes.add_metric([group], len(pool.counted))
        yield sizes
        watching = self._fleet.connected
        yield GaugeMetricFamily("metalwake_autoscaler_api_connected", "1 while Nodes are being watched.", watching)
