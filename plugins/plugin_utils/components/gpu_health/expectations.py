"""How many GPUs and NVLinks each node should have, which is how the daemon notices one that is gone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping

from ....module_utils.cluster.client import CONFIG_MAP
from ....module_utils.gpu_health.expectations import (
    Expectations,
    count_others,
    needed,
    parse_expectations,
    title_of,
    vendor_of,
)
from ....module_utils.names import GPU_RESOURCE_DOMAINS
from ...site import Site, SiteMachine
from ..common.gpu_nodes import vendors_of
from .access import DAEMON
from .settings import GpuHealthSettings

EXPECTATIONS = f"{DAEMON}-expectations"


def expect(site: Site, settings: GpuHealthSettings) -> tuple[dict[str, str], list[str]]:
    """Each node's expectations, and warnings."""
    stored = _stored(site)
    expected, warnings = {}, list[str]()
    for machine in site.machines:
        own = machine.settings(settings)
        before = Expectations() if own.forget_missing_gpus else stored.get(machine.name, Expectations())
        # A count is kept even while its node is not monitored.
        if vendors_of(machine) or before.counts:
            now = _expectations(machine, own, before)
            expected[machine.name] = now.dump()
            warnings += _shortfalls(machine, now)
    # The count of a machine whose Node is missing for now is kept too.
    absent = stored.keys() - {machine.name for machine in site.machines} if site.left_out else ()
    return expected | {name: stored[name].dump() for name in absent}, warnings


def lost_vendors(site: Site) -> dict[str, set[str]]:
    """By node, the vendors of which it should have a GPU and has no usable one. It keeps their labels."""
    stored, lost = _stored(site), {}
    for machine in site.machines:
        usable = {gpu["vendor"] for gpu in machine.hardware["gpus"] if gpu["usable"]}
        gone = set(map(vendor_of, stored.get(machine.name, Expectations()).counts)) - usable
        if gone and not machine.settings(GpuHealthSettings()).forget_missing_gpus:
            lost[machine.name] = gone
    return lost


def optional_devices(machine: SiteMachine, devices: Mapping[str, int]) -> dict[str, int]:
    """How many of each of its extended resources come from an integrated GPU that the machine does not need."""
    found, choice = _found(machine), machine.settings(GpuHealthSettings()).integrated_gpu
    nvidia_gpus = found.pop("nvidia", 0)
    if needed(found, nvidia_gpus, choice) == found:
        return {}
    optional = {}
    for name, count in devices.items():
        usable = (gpu for gpu in machine.hardware["gpus"] if gpu["usable"] and "integrated" in gpu)
        gpus = [gpu for gpu in usable if name.startswith(GPU_RESOURCE_DOMAINS[gpu["vendor"]])]
        # Intel's plugin names a resource after the driver, and gives each of its GPUs the same number of shares.
        gpus = [gpu for gpu in gpus if f"/{gpu['driver']}" in name] or gpus
        if integrated := sum(gpu["integrated"] for gpu in gpus):
            optional[name] = count * integrated // len(gpus)
    return optional


def _expectations(machine: SiteMachine, own: GpuHealthSettings, before: Expectations) -> Expectations:
    """Only the user can lower a count. Otherwise a run would hide a dead card."""
    found = _found(machine)
    most = max(found.pop("nvidia", 0), before.gpus)
    gpus = ("nvidia" in vendors_of(machine) and own.expected_gpus) or most
    others = found | Counter(before.others)
    return Expectations(gpus, own.expected_nvlinks, needed(others, gpus, own.integrated_gpu) if others else None)


def _shortfalls(machine: SiteMachine, expected: Expectations) -> Iterator[str]:
    for kind, count in expected.counts.items():
        if (found := _found(machine)[kind]) < count:
            can_be_set = found and kind == "nvidia"
            cure = f"gpu_health_expected_gpus to {found}" if can_be_set else "gpu_health_forget_missing_gpus to true"
            yield (
                f"{machine.name} has {found} of {count} expected {title_of(kind)} GPUs. If that is intended, set "
                f"{cure} for that host."
            )


def _stored(site: Site) -> dict[str, Expectations]:
    data = (site.cluster.get(CONFIG_MAP, EXPECTATIONS, site.namespace) or {}).get("data", {})
    return {name: parse_expectations(text.encode(), f"The ConfigMap {EXPECTATIONS}") for name, text in data.items()}


def _found(machine: SiteMachine) -> Counter[str]:
    gpus = machine.hardware["gpus"]
    return count_others(gpus) + Counter("nvidia" for gpu in gpus if gpu["vendor"] == "nvidia" and gpu["usable"])
