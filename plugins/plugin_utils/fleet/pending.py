"""For each pod that has no running machine: which one is waking for it, or why none will.

Cluster Autoscaler does not say which pod a wake is for. So the pods are fitted, oldest first, to the machines that are
waking and then to those that could be. Only node selectors, node affinity, volumes, taints and requests are judged.
"""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

from ...module_utils.cluster.client import ApiError, Kind, Object
from ...module_utils.cluster.holds import is_work, pod_name
from ...module_utils.cluster.nodes import condition
from ...module_utils.cluster.placement import Terms, matches, own_constraints, requests, tolerates
from ...module_utils.cluster.quantity import parse_quantity
from ...module_utils.engine.claims import Want
from ...module_utils.engine.record import Cordon
from ...module_utils.history.activity import Activity
from .groups import describe_maximum
from .machines import arrival, describe_claim
from .snapshot import SeenNode, Snapshot
from .words import length, moment, sentence, some

_VOLUME = Kind("v1", "PersistentVolume", "persistentvolumes", namespaced=False)
# Well above the time that Cluster Autoscaler takes to act on a pod, also with its own defaults.
_USUAL_DELAY_SECONDS = 120
_WAKE_IT = "Run the wake playbook with -e target={host}."

Amounts = dict[str, Decimal]


class PendingPod(NamedTuple):
    name: str
    since: float
    why: str
    machine: str = ""
    """The one that is waking for it."""
    wait_seconds: float | None = None
    fix: str = ""
    """Set if it waits for a person."""


class _Obstacle(NamedTuple):
    state: str
    fix: str = ""


@dataclass
class _Fit:
    """Where pods with the same demands could run, if every machine were on and empty."""

    wanted: Amounts
    is_bound: bool
    """They have a node already, so a cordon does not stop them."""
    machines: list[SeenNode] = field(default_factory=list)
    why_none: str = ""
    passed: int = 0
    """So many of the first `machines` are full or barred. No later pod can change that."""
    verdict: _Obstacle | None = None
    """Why none of them is left."""


def pending_pods(fleet: Snapshot) -> list[PendingPod]:
    seats = _Seats(fleet)
    waiting = sorted((pod for pod in fleet.pods if _waits(pod, fleet)), key=lambda pod: (_since(pod), pod_name(pod)))
    return [seats.find_for(pod) for pod in waiting]


def _waits(pod: Object, fleet: Snapshot) -> bool:
    if pod["status"].get("phase") != "Pending" or not is_work(pod) or "deletionTimestamp" in pod["metadata"]:
        return False
    if bound_to := pod["spec"].get("nodeName"):
        machine = fleet.nodes.get(bound_to)
        return machine is not None and not machine.view.has_booted_since(machine.record)
    return condition(pod, "PodScheduled").get("reason") == "Unschedulable"


def _since(pod: Object) -> float:
    return datetime.fromisoformat(pod["metadata"]["creationTimestamp"]).timestamp()


class _Seats:
    def __init__(self, fleet: Snapshot) -> None:
        self._fleet = fleet
        self._fits: dict[str, _Fit] = {}
        self._sizes = Counter(fleet.group_sizes)
        self._next_to_wake: set[SeenNode] = set()
        self._capacities: dict[SeenNode, Amounts] = {}
        self._free: dict[SeenNode, Amounts] = {}

    def find_for(self, pod: Object) -> PendingPod:
        fit, name, since = self._fit(pod), pod_name(pod), _since(pod)
        if not fit.machines:
            fix = "Change what the pod asks for, or add a machine that has it."
            return PendingPod(name, since, f"No machine fits it: {fit.why_none}.", fix=fix)
        if machine := self._take_seat(fit):
            if machine.is_coming:
                seconds, words = arrival(machine, self._fleet)
                return PendingPod(name, since, f"{machine.name} is waking for it: {words}.", machine.name, seconds)
            return self._not_yet_woken(pod, machine)
        fit.verdict = fit.verdict or self._verdict(fit, pod)
        return PendingPod(name, since, fit.verdict.state, fix=fit.verdict.fix)

    def _take_seat(self, fit: _Fit) -> SeenNode | None:
        while fit.passed < len(fit.machines):
            machine = fit.machines[fit.passed]
            is_open = fit.is_bound or not _is_cordoned(machine)
            is_chosen = (machine.is_coming and is_open) or machine in self._next_to_wake
            if (is_chosen or self._may_wake(machine)) and _has_room(fit.wanted, self._free_on(machine)):
                _subtract(self._free_on(machine), fit.wanted)
                if not is_chosen:
                    self._next_to_wake.add(machine)
                    self._sizes[machine.group] += 1
                return machine
            fit.passed += 1
        return None

    def _may_wake(self, machine: SeenNode) -> bool:
        return _is_dormant(machine) and not self._obstacle(machine)

    def _not_yet_woken(self, pod: Object, machine: SeenNode) -> PendingPod:
        fleet, name, since = self._fleet, pod_name(pod), _since(pod)
        # It may have waited for another reason until this machine became free to wake.
        if fleet.now - max(since, machine.record.since) < _USUAL_DELAY_SECONDS:
            boot = fleet.boot_seconds(machine)
            then = f" A boot then takes about {length(boot)}." if boot else ""
            return PendingPod(name, since, f"A sleeping machine fits it, and should be woken shortly.{then}")
        said = fleet.refusal_for(pod)
        why = f"{machine.name} seems to fit it, but has not been woken. " + sentence(
            f"Cluster Autoscaler says: {said}" if said else _scheduler_says(pod)
        )
        look = f"kubectl -n {fleet.site.namespace} logs deployment/metalwake-autoscaler --all-containers"
        return PendingPod(name, since, why.strip(), fix=f"Read: {look}")

    def _verdict(self, fit: _Fit, pod: Object) -> _Obstacle:
        barred: dict[_Obstacle, list[str]] = defaultdict(list)
        for machine in fit.machines:
            barred[self._obstacle(machine) or self._occupancy(machine, fit, pod)].append(machine.name)
        worst_first = sorted(barred, key=lambda obstacle: not obstacle.fix)
        states = [f"{some(barred[one])} {'is' if len(barred[one]) == 1 else 'are'} {one.state}" for one in worst_first]
        shown = "; ".join(states[:4]) + ("; the others cannot take it either" if states[4:] else "")
        firsts = ((one.fix, barred[one][0]) for one in worst_first[:2] if one.fix)
        fixes = (fix.format(node=node, host=self._fleet.host_of(node)) for fix, node in firsts)
        return _Obstacle(f"No machine will wake for it: {shown.rstrip('.')}.", " ".join(dict.fromkeys(fixes)))

    def _occupancy(self, machine: SeenNode, fit: _Fit, pod: Object) -> _Obstacle:
        if machine.is_coming or machine in self._next_to_wake:
            return _Obstacle("needed for pods that have waited longer")
        if _has_room(fit.wanted, self._free_on(machine)) and (said := _scheduler_says(pod)):
            return _Obstacle(f"on with room to spare, but {said}")
        return _Obstacle("on and full")

    def _obstacle(self, machine: SeenNode) -> _Obstacle | None:
        """What keeps the machine from taking any pod. The fix has placeholders for the machine's names."""
        fleet, record = self._fleet, machine.record
        see_problem = "See the problem of {node}."
        if machine.activity is Activity.SHUT_DOWN:
            return _Obstacle("shut down by hand", _WAKE_IT)
        if machine.maintenance:
            return _Obstacle("in maintenance", see_problem if machine.maintenance.problem else "")
        if machine.activity is Activity.REPAIR:
            return _Obstacle("in repair", see_problem if machine.summary and machine.summary.problem else "")
        if record.no_wake_before > fleet.now:
            return _Obstacle(
                f"left off until {moment(record.no_wake_before, fleet.now)} after a failed boot", see_problem
            )
        if machine.activity is Activity.FAILED or machine.view.unreadable:
            return _Obstacle("not working", see_problem)
        if _is_cordoned(machine):
            return _Obstacle("cordoned", "Run: kubectl uncordon {node}")
        if (claim := record.claim) and claim.want not in (Want.ON, Want.IDLE):
            return _Obstacle(f"closed to pods, because {describe_claim(claim, fleet.now)}")
        if not _is_dormant(machine):
            return (
                _Obstacle("on with a faulty GPU", see_problem)
                if machine.view.gpu_fault and machine.view.ready
                else None
            )
        return None if machine in self._next_to_wake else self._why_not_woken(machine)

    def _why_not_woken(self, machine: SeenNode) -> _Obstacle | None:
        fleet, group = self._fleet, machine.group
        if not machine.sleeps:
            return _Obstacle("off, and not enrolled to be woken", _WAKE_IT)
        if fleet.standstill:
            cure = "Switch autoscaler_dry_run off" if fleet.service_runs else "Run site.yml to start the autoscaler"
            return _Obstacle(f"asleep, and {fleet.standstill}", f"{cure}, or run the wake playbook.")
        if machine.is_left_alone:
            return _Obstacle("left alone by the autoscaler", "See why {node} is off.")
        if fleet.is_full(group, self._sizes[group]):
            return _Obstacle(f"asleep, and {describe_maximum(group, fleet)}")
        return None

    def _fit(self, pod: Object) -> _Fit:
        spec = pod["spec"]
        constraints, wanted = [*own_constraints(spec), *self._volume_constraints(pod)], requests(spec)
        key = json.dumps([constraints, wanted, spec.get("tolerations")], default=str, sort_keys=True)
        if key in self._fits:
            return self._fits[key]
        nodes = self._fleet.nodes.values()
        allowed = [one for one in nodes if all(matches(terms, one.name, one.view.labels) for terms in constraints)]
        large = [one for one in allowed if _has_room(wanted, self._capacity(one))]
        tolerated = [one for one in large if tolerates(spec, one.view.lasting_taints)]
        fit = self._fits[key] = _Fit(wanted, bool(spec.get("nodeName")), tolerated)
        fit.machines.sort(key=lambda one: (not one.is_coming, one.record.since, one.name))
        if not allowed:
            fit.why_none = "none matches its node selector, affinity or volumes"
        elif not large:
            scarce = [
                name for name in wanted if all(self._capacity(one).get(name, 0) < wanted[name] for one in allowed)
            ]
            fit.why_none = f"none that it may run on has enough {some(scarce) or 'of all that it requests'}"
        elif not fit.machines:
            taints = {one.key for node in large for one in node.view.lasting_taints if not tolerates(spec, [one])}
            fit.why_none = f"it does not tolerate the taint {some(sorted(taints))}"
        return fit

    def _capacity(self, machine: SeenNode) -> Amounts:
        if machine not in self._capacities:
            # A Node forgets a device whose plugin has stopped, and the config does not.
            promised = machine.config.devices - machine.view.devices if machine.config else ()
            known = {name: str(machine.config.resources[name]) for name in promised if machine.config}
            offered = {**machine.view.allocatable, **known}
            self._capacities[machine] = {name: parse_quantity(text) for name, text in offered.items()}
        return self._capacities[machine]

    def _free_on(self, machine: SeenNode) -> Amounts:
        if machine not in self._free:
            self._free[machine] = dict(self._capacity(machine))
            for pod in self._fleet.pods_on[machine.name]:
                if not _waits(pod, self._fleet):
                    _subtract(self._free[machine], requests(pod["spec"]))
        return self._free[machine]

    def _volume_constraints(self, pod: Object) -> Iterator[Terms]:
        for volume in pod["spec"].get("volumes", []):
            claim = volume.get("persistentVolumeClaim", {}).get("claimName")
            if claim and (terms := self._volume_places.get((pod["metadata"]["namespace"], claim))):
                yield terms

    @cached_property
    def _volume_places(self) -> dict[tuple[str, str], Terms]:
        """By the namespace and name of the claim that a volume is bound to."""
        try:
            specs = [volume["spec"] for volume in self._fleet.site.cluster.list(_VOLUME)]
        except ApiError as error:
            # Kubernetes' role `view` does not cover them, and they only make the answer more exact.
            if error.status != 403:
                raise
            return {}
        return {
            (spec["claimRef"].get("namespace", ""), spec["claimRef"].get("name", "")): required["nodeSelectorTerms"]
            for spec in specs
            if spec.get("claimRef") and (required := spec.get("nodeAffinity", {}).get("required"))
        }


def _is_cordoned(machine: SeenNode) -> bool:
    return machine.view.marks.cordoned and machine.record.cordon is not Cordon.AUTOSCALER


def _is_dormant(machine: SeenNode) -> bool:
    """Off, or on its way there."""
    return machine.activity in (Activity.ASLEEP, Activity.UNKNOWN) or machine.record.want is Want.IDLE


def _scheduler_says(pod: Object) -> str:
    message = condition(pod, "PodScheduled").get("message", "").partition(" preemption:")[0]
    return f"the scheduler says: {message}" if message else ""


def _has_room(wanted: Amounts, free: Amounts) -> bool:
    return all(amount <= free.get(name, 0) for name, amount in wanted.items())


def _subtract(free: Amounts, used: Amounts) -> None:
    for name, amount in used.items():
        free[name] = free.get(name, Decimal(0)) - amount
