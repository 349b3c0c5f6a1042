"""How the fleet is doing, read from the cluster alone."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from ..module_utils.cluster.client import POD, Object
from ..module_utils.cluster.nodes import condition, is_awake, is_ready
from ..module_utils.cluster.pods import known_cause, node_of, why_stuck
from ..module_utils.cluster.wait import advertised
from ..module_utils.engine.maintenance_note import MaintenanceSummary, summarize_maintenance
from ..module_utils.engine.node import view_of
from ..module_utils.engine.summary import summarize
from ..module_utils.gpu_health.conditions import GPU_CONDITIONS, STALE
from ..module_utils.names import (
    GPU_RESOURCE_DOMAINS,
    KEEP_AWAKE_ANNOTATION,
    MAY_REPAIR_LABEL,
    MAY_SLEEP_LABEL,
    gpu_label,
)
from .components.common import facts
from .components.common.device_plugin import offered_and_known
from .components.common.nvidia_runtime import NvidiaRuntimes
from .fault_report import FaultReport
from .power.repair_state import may_be_visited
from .site import Site, SiteMachine

_TIME_TO_START = timedelta(minutes=2)
_HEADINGS = ("MACHINE", "POWER", "GPUS", "RESOURCES", "HEALTH", "STAYS AWAKE")


def status(site: Site) -> dict[str, Any]:
    now = time.time()
    runtimes, faults = NvidiaRuntimes(site), FaultReport(site, now)
    maintained = {node["metadata"]["name"]: one for node in site.nodes if (one := summarize_maintenance(node, now))}
    machines = [_row(machine, maintained.get(machine.name)) for machine in site.machines]
    found = [(name, f"{one.problem} {one.fix}") for name, one in maintained.items() if one.problem]
    found += [
        (machine.name, problem)
        for machine in site.machines
        for problem in _problems(machine, runtimes, faults, maintained.get(machine.name))
    ]
    found += [
        (host, "Nothing is known of it. Run site.yml while it is on: that finds it, or says why not.")
        for host in site.left_out
    ]
    found += site.stale_node_problems.items()
    found += _stuck_pods(site)
    found += [(site.namespace, problem) for problem in faults.unreadable]
    problems = [{"subject": subject, "problem": problem} for subject, problem in found]
    lines = [f"- {subject}: {problem}" for subject, problem in found]
    report = "\n".join(
        [*_table(machines), "", "Problems:" if lines else "No problems.", *lines, *_repairs(site), *faults.lines()]
    )
    return {"machines": machines, "problems": problems, "faults": faults.entries(), "report": report}


def _row(machine: SiteMachine, maintenance: MaintenanceSummary | None) -> Object:
    summary = summarize(machine.node)
    annotations = machine.node["metadata"].get("annotations", {})
    power = summary.state if summary else "on" if is_ready(machine.node) else "not ready"
    stays_awake = summary.stays_awake if summary else "it is not enrolled"
    if maintenance:
        stays_awake = maintenance.text
    elif MAY_REPAIR_LABEL in machine.labels and MAY_SLEEP_LABEL not in machine.labels:
        stays_awake = "it is enrolled for repair only"
    if KEEP_AWAKE_ANNOTATION in annotations and not stays_awake:
        stays_awake = f"its Node is annotated {KEEP_AWAKE_ANNOTATION}"
    devices = {name: advertised(machine.node, name) for name in machine.node["status"]["allocatable"] if "/" in name}
    on = is_ready(machine.node) and power not in ("asleep", "shut-down")
    return {
        "name": machine.name,
        "power": power,
        "gpus": facts.describe_gpus(machine.hardware),
        "resources": {name: count for name, count in devices.items() if count},
        "health": (", ".join(fault["type"] for fault in _faults(machine)) or "ok") if on else "",
        "stays_awake": stays_awake if on else "",
    }


def _repairs(site: Site) -> list[str]:
    """What is being done about a machine. Once that needs a person, it is among the problems."""
    records = {machine.name: view_of(machine.node).marks.record for machine in site.machines}
    notes = [(name, note) for name, record in records.items() if record for note in record.notes]
    lines = [f"- {name}: {note.says}" for name, note in notes if note.says and not note.fix]
    return ["", "Repairs:", *lines] if lines else []


def _faults(machine: SiteMachine) -> list[Object]:
    conditions = (condition(machine.node, kind.type) for kind in (*GPU_CONDITIONS, STALE))
    return [found for found in conditions if found.get("status") == "True"]


def _problems(
    machine: SiteMachine, runtimes: NvidiaRuntimes, faults: FaultReport, maintenance: MaintenanceSummary | None
) -> Iterator[str]:
    yield from facts.problems(machine.hardware)
    # A node that offers its GPUs has some way to the driver, though maybe none that we know.
    offers_none = gpu_label("nvidia") in machine.labels and not advertised(machine.node, GPU_RESOURCE_DOMAINS["nvidia"])
    if offers_none and (obstacle := runtimes.obstacle(machine)):
        yield obstacle
    # A maintenance cordons and reboots its machine, and says by itself what went wrong.
    if not maintenance:
        yield from _power_problems(machine)
    # A repair gives a running machine a sleeper's taint.
    running = machine.awake or may_be_visited(view_of(machine.node), awaits_gpus=False)
    yield from faults.problems(machine.name, awake=running)
    if running:
        yield from (f"{fault['type']}: {fault.get('message', '')}" for fault in _faults(machine))
    if machine.awake and not (maintenance and maintenance.state == "running"):
        yield from _missing_gpus(machine)


def _power_problems(machine: SiteMachine) -> Iterator[str]:
    summary = summarize(machine.node)
    if summary and summary.problem:
        yield f"{summary.problem} {summary.fix}"
    elif not (summary or is_ready(machine.node)):
        yield "Its Node is not Ready, and Metalwake did not switch it off. Check its power and its kubelet's log."


def _missing_gpus(machine: SiteMachine) -> Iterator[str]:
    for vendor, domain in GPU_RESOURCE_DOMAINS.items():
        offered, known = offered_and_known(machine, domain)
        if gpu_label(vendor) in machine.labels and (not offered or offered < known):
            count = f"only {offered} of its {known}" if offered else "none of its"
            problem = f"It advertises {count} {vendor} GPUs. Read the log of the device plugin's pod on it."
            withdrawn = vendor == "nvidia" and known
            yield f"{problem} A GPU withdrawn after an XID returns when you delete that pod." if withdrawn else problem


def _stuck_pods(site: Site) -> Iterator[tuple[str, str]]:
    asleep = {node["metadata"]["name"] for node in site.nodes if not is_awake(node)}
    for pod in site.cluster.list(POD, labels="app.kubernetes.io/part-of=metalwake"):
        leaving = "deletionTimestamp" in pod["metadata"] or pod["status"]["phase"] == "Succeeded"
        if not (is_ready(pod) or leaving or node_of(pod) in asleep or _is_starting(pod)):
            # The exporter may have a namespace of its own.
            namespace = pod["metadata"]["namespace"]
            look = f"kubectl -n {namespace} describe pod {pod['metadata']['name']}"
            yield namespace, f"{why_stuck(site.cluster, pod)} (see: {look})"


def _is_starting(pod: Object) -> bool:
    starts = [
        one["state"].get("running", {}).get("startedAt", "") for one in pod["status"].get("containerStatuses", [])
    ]
    latest = max(
        pod["metadata"]["creationTimestamp"], condition(pod, "Initialized").get("lastTransitionTime", ""), *starts
    )
    return not known_cause(pod) and datetime.now(UTC) - datetime.fromisoformat(latest) < _TIME_TO_START


def _table(machines: Sequence[Object]) -> list[str]:
    rows: list[Sequence[str]] = [_HEADINGS]
    for machine in machines:
        resources = " ".join(f"{name}={count}" for name, count in machine["resources"].items())
        rows.append([cell or "-" for cell in {**machine, "resources": resources}.values()])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]
