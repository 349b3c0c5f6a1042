"""How many GPUs and NVLinks each node should have, which is how the daemon notices one that is gone."""

from __future__ import annotations

from ....module_utils.cluster.client import CONFIG_MAP
from ....module_utils.gpu_health.expectations import Expectations, parse_expectations
from ...site import Site, SiteMachine
from .access import DAEMON
from .settings import GpuHealthSettings

EXPECTATIONS = f"{DAEMON}-expectations"


def expect(site: Site, settings: GpuHealthSettings, watched: list[SiteMachine]) -> tuple[dict[str, str], list[str]]:
    """Each node's expectations, and warnings. Only the user lowers a count, or a run would hide a dead card."""
    stored = _stored(site)
    expected, warnings = {}, []
    for machine in site.machines:
        own, found = machine.settings(settings), _usable_gpus(machine)
        before = Expectations() if own.forget_missing_gpus else stored.get(machine.name, Expectations())
        gpus = (machine in watched and own.expected_gpus) or max(found, before.gpus)
        # A count outlasts a time in which its node is not watched.
        if machine in watched or before.gpus:
            expected[machine.name] = Expectations(gpus, own.expected_nvlinks).dump()
            if found < gpus:
                cure = f"gpu_health_expected_gpus to {found}" if found else "gpu_health_forget_missing_gpus to true"
                warnings.append(
                    f"{machine.name} has {found} of {gpus} expected NVIDIA GPUs. "
                    f"If that is as it should be, set {cure} for that host."
                )
    # So does that of a machine whose Node is gone for now.
    absent = stored.keys() - {machine.name for machine in site.machines} if site.left_out else ()
    return expected | {name: stored[name].dump() for name in absent}, warnings


def without_their_gpus(site: Site) -> set[str]:
    """The nodes that should have NVIDIA GPUs and have no usable one. They stay GPU nodes, so that the fault shows."""
    bare = [machine for machine in site.machines if not _usable_gpus(machine)]
    stored = _stored(site) if bare else {}
    return {
        machine.name
        for machine in bare
        if stored.get(machine.name, Expectations()).gpus
        and not machine.settings(GpuHealthSettings()).forget_missing_gpus
    }


def _stored(site: Site) -> dict[str, Expectations]:
    data = (site.cluster.get(CONFIG_MAP, EXPECTATIONS, site.namespace) or {}).get("data", {})
    return {name: parse_expectations(text.encode(), f"The ConfigMap {EXPECTATIONS}") for name, text in data.items()}


def _usable_gpus(machine: SiteMachine) -> int:
    return sum(gpu["vendor"] == "nvidia" and gpu["usable"] for gpu in machine.hardware["gpus"])
