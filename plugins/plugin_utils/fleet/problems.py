"""What needs a person, and what they should do."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from ...module_utils.cluster.client import Object
from ...module_utils.cluster.nodes import condition, is_awake, is_ready
from ...module_utils.cluster.pods import known_cause, node_of
from ...module_utils.cluster.reservations import OWNER as RESERVATION
from ...module_utils.cluster.wait import advertised
from ...module_utils.engine.summary import problems_of
from ...module_utils.gpu_health.conditions import GPU_CONDITIONS, STALE
from ...module_utils.names import AUTOSCALER_APP, GPU_RESOURCE_DOMAINS, gpu_label
from ..components.common import facts
from ..components.common.device_plugin import offered_and_known
from ..components.common.nvidia_runtime import NvidiaRuntimes
from ..fault_report import FaultReport
from ..listing import names_by
from ..power.repair_state import may_be_visited
from ..site import SiteMachine
from .pending import PendingPod
from .snapshot import SeenNode, Snapshot
from .words import some

_TIME_TO_START = timedelta(minutes=2)


class Problem(NamedTuple):
    subject: str
    what: str
    fix: str = ""
    """Empty where `what` says it."""

    @property
    def text(self) -> str:
        return f"{self.what} {self.fix}".strip()


def find_problems(fleet: Snapshot, faults: FaultReport, pending: Sequence[PendingPod]) -> Iterator[Problem]:
    site, runtimes = fleet.site, NvidiaRuntimes(fleet.site)
    yield from _service_problems(fleet)
    alike = names_by(((pod.why, pod.fix), pod.name) for pod in pending if pod.fix)
    yield from (Problem(some(names), why, fix) for (why, fix), names in alike.items())
    for name, seen in fleet.nodes.items():
        if seen.maintenance and seen.maintenance.problem:
            yield Problem(name, seen.maintenance.problem, seen.maintenance.fix)
    for machine in site.machines:
        yield from _machine_problems(machine, fleet.nodes[machine.name], runtimes, faults)
    yield from _missing_machines(fleet)
    yield from (Problem(name, problem) for name, problem in site.stale_node_problems.items())
    yield from _stuck_pods(fleet)
    yield from (Problem(site.namespace, problem) for problem in faults.unreadable)


def failing_conditions(node: Object) -> list[Object]:
    conditions = (condition(node, kind.type) for kind in (*GPU_CONDITIONS, STALE))
    return [found for found in conditions if found.get("status") == "True"]


def _service_problems(fleet: Snapshot) -> Iterator[Problem]:
    if fleet.config_problem:
        yield Problem(fleet.site.namespace, fleet.config_problem)
    if (fleet.deployment or fleet.config) and not fleet.service_runs:
        look = f"kubectl -n {fleet.site.namespace} describe deployment {AUTOSCALER_APP}"
        what = "It is not running, so no machine is woken, powered off or repaired."
        yield Problem(AUTOSCALER_APP, what, f"Run site.yml, or see: {look}")


def _missing_machines(fleet: Snapshot) -> Iterator[Problem]:
    enrolled = fleet.config.machines if fleet.config else ()
    deleted = {one.hostname for one in enrolled} - fleet.nodes.keys()
    for name in sorted(deleted):
        fix = (
            "Wake it, or restart its kubelet, which then registers the Node again. If the machine is gone for good, "
            "take it out of the inventory and run site.yml."
        )
        yield Problem(name, "It is enrolled, but its Node has been deleted.", fix)
    for host in (host for host in fleet.site.left_out if host not in deleted):
        yield Problem(host, "Nothing is known of it.", "Run site.yml while it is on: that finds it, or says why not.")


def _machine_problems(
    machine: SiteMachine, seen: SeenNode, runtimes: NvidiaRuntimes, faults: FaultReport
) -> Iterator[Problem]:
    name, summary = machine.name, seen.summary
    yield from (Problem(name, problem) for problem in facts.problems(machine.hardware))
    # A node that offers its GPUs has some way to the driver, though maybe none that we know.
    offers_none = gpu_label("nvidia") in machine.labels and not advertised(machine.node, GPU_RESOURCE_DOMAINS["nvidia"])
    if offers_none and (obstacle := runtimes.obstacle(machine)):
        yield Problem(name, obstacle)
    # A maintenance cordons and reboots its machine, and says by itself what went wrong.
    if summary and not seen.maintenance:
        yield from (Problem(name, what, fix) for what, fix in problems_of(seen.view).items())
    elif not (summary or seen.view.ready or seen.maintenance):
        what = "Its Node is not Ready, and Metalwake did not switch it off."
        yield Problem(name, what, "Check its power and its kubelet's log.")
    if not seen.record.note_of(RESERVATION):
        yield from (Problem(name, f"{error}.") for error in seen.unreadable_reservations)
    # A repair gives a running machine the same taint that a sleeping one has.
    running = machine.awake or may_be_visited(seen.view, awaits_gpus=False)
    yield from (Problem(name, problem) for problem in faults.problems(name, awake=running))
    if running:
        yield from (Problem(name, f"{one['type']}: {one.get('message', '')}") for one in failing_conditions(seen.node))
    if machine.awake and not (seen.maintenance and seen.maintenance.state == "running"):
        yield from _missing_gpus(machine)


def _missing_gpus(machine: SiteMachine) -> Iterator[Problem]:
    for vendor, domain in GPU_RESOURCE_DOMAINS.items():
        offered, known = offered_and_known(machine, domain)
        if gpu_label(vendor) in machine.labels and (not offered or offered < known):
            count = f"only {offered} of its {known}" if offered else "none of its"
            fix = "Read the log of the device plugin's pod on it."
            if vendor == "nvidia" and known:
                fix += " A GPU withdrawn after an XID returns when you delete that pod."
            yield Problem(machine.name, f"It advertises {count} {vendor} GPUs.", fix)


def _stuck_pods(fleet: Snapshot) -> Iterator[Problem]:
    asleep = {name for name, one in fleet.nodes.items() if not is_awake(one.node)}
    for pod in fleet.pods:
        metadata, node = pod["metadata"], node_of(pod)
        is_ours = metadata.get("labels", {}).get("app.kubernetes.io/part-of") == "metalwake"
        if is_ours and not (is_ready(pod) or "deletionTimestamp" in metadata or node in asleep or _is_starting(pod)):
            cause = known_cause(pod) or fleet.warning_about(pod) or "not ready yet"
            # The exporter may have a namespace of its own.
            look = f"kubectl -n {metadata['namespace']} describe pod {metadata['name']}"
            what = f"pod {metadata['name']}{node and f' on {node}'}: {cause}"
            yield Problem(metadata["namespace"], what, f"(see: {look})")


def _is_starting(pod: Object) -> bool:
    starts = [
        one["state"].get("running", {}).get("startedAt", "") for one in pod["status"].get("containerStatuses", [])
    ]
    latest = max(
        pod["metadata"]["creationTimestamp"], condition(pod, "Initialized").get("lastTransitionTime", ""), *starts
    )
    return not known_cause(pod) and datetime.now(UTC) - datetime.fromisoformat(latest) < _TIME_TO_START
