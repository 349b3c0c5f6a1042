"""The fleet at one moment, with a reason for everything in it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from ...module_utils.cluster.holds import pod_name
from ...module_utils.cluster.reservations import Reservation
from ...module_utils.cluster.wait import advertised
from ...module_utils.engine.claims import Claim
from ...module_utils.engine.record import Phase
from ...module_utils.history.activity import Activity
from ...module_utils.names import KEEP_AWAKE_ANNOTATION, MAY_REPAIR_LABEL, MAY_SLEEP_LABEL
from ...module_utils.repair.state import OWNER as REPAIR
from ..components.common import facts
from ..fault_report import FaultReport
from ..site import Site, SiteMachine
from .groups import GroupView, view_groups
from .machines import Explanation, explain
from .pending import PendingPod, pending_pods
from .problems import Problem, failing_conditions, find_problems
from .snapshot import SeenNode, Snapshot


@dataclass(frozen=True, kw_only=True)
class MachineView:
    name: str
    group: str
    power: str
    activity: Activity
    gpus: str
    resources: dict[str, int]
    health: str
    stays_awake: str
    explanation: Explanation
    pods: list[str]
    claims: list[Claim]
    boot_seconds: float
    asleep_seconds: float
    """Since it was enrolled."""
    watts: float


class RepairView(NamedTuple):
    node: str
    stage: str
    says: str
    fix: str


@dataclass(frozen=True)
class FleetView:
    now: float
    machines: list[MachineView]
    groups: list[GroupView]
    pending: list[PendingPod]
    problems: list[Problem]
    faults: FaultReport
    repairs: list[RepairView]
    reservations: list[tuple[str, Reservation]]
    """Each with its Node's name."""


def view_fleet(site: Site, now: float) -> FleetView:
    fleet, faults = Snapshot(site, now), FaultReport(site, now)
    pending = pending_pods(fleet)
    notes = ((name, one.record.note_of(REPAIR)) for name, one in fleet.nodes.items())
    return FleetView(
        now,
        [_view_machine(machine, fleet) for machine in site.machines],
        view_groups(fleet),
        pending,
        list(find_problems(fleet, faults, pending)),
        faults,
        [RepairView(name, note.stage, note.says, note.fix) for name, note in notes if note and note.says],
        [(name, reservation) for name, one in fleet.nodes.items() for reservation in one.reservations],
    )


def _view_machine(machine: SiteMachine, fleet: Snapshot) -> MachineView:
    seen = fleet.nodes[machine.name]
    record = seen.record
    power = seen.summary.state if seen.summary else "on" if seen.view.ready else "not ready"
    on = seen.view.ready and power not in (Phase.ASLEEP, Phase.SHUT_DOWN)
    devices = {name: advertised(machine.node, name) for name in machine.node["status"]["allocatable"] if "/" in name}
    present_sleep = max(0, fleet.now - record.since) if record.phase is Phase.ASLEEP else 0
    return MachineView(
        name=machine.name,
        group=seen.group,
        power=power,
        activity=seen.activity,
        gpus=facts.describe_gpus(machine.hardware),
        resources={name: count for name, count in devices.items() if count},
        health=(", ".join(one["type"] for one in failing_conditions(machine.node)) or "ok") if on else "",
        stays_awake=_stays_awake(seen) if on else "",
        explanation=explain(seen, fleet),
        pods=sorted(map(pod_name, fleet.pods_on[machine.name])),
        claims=seen.claims(fleet.now),
        boot_seconds=record.boot_seconds,
        asleep_seconds=record.asleep_seconds + present_sleep,
        watts=seen.config.watts if seen.config else 0,
    )


def _stays_awake(seen: SeenNode) -> str:
    if seen.maintenance:
        return seen.maintenance.text
    if MAY_REPAIR_LABEL in seen.view.labels and MAY_SLEEP_LABEL not in seen.view.labels:
        return "it is enrolled for repair only"
    if seen.summary is None:
        return "it is not enrolled"
    is_annotated = KEEP_AWAKE_ANNOTATION in seen.node["metadata"].get("annotations", {})
    return seen.summary.stays_awake or (seen.view.standing_hold if is_annotated else "")
