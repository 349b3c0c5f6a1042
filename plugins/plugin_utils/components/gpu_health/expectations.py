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
    stored = (site.cluster.get(CONFIG_MAP, EXPECTATIONS, site.namespace) or {}).get("data", {})
    expected, warnings = {}, []
    for machine in site.machines:
        before = Expectations()
        if machine.name in stored:
            before = parse_expectations(stored[machine.name].encode(), f"The ConfigMap {EXPECTATIONS}")
        if machine in watched:
            found = sum(gpu["vendor"] == "nvidia" and gpu["usable"] for gpu in machine.hardware["gpus"])
            own = machine.settings(settings)
            gpus = own.expected_gpus or max(found, before.gpus)
            expected[machine.name] = Expectations(gpus, own.expected_nvlinks).dump()
            if found < gpus:
                warnings.append(
                    f"{machine.name} has {found} of {gpus} expected NVIDIA GPUs. "
                    f"If that is as it should be, set gpu_health_expected_gpus to {found} for that host."
                )
        elif before.gpus:
            warnings.append(f"{machine.name} has no usable NVIDIA GPU left, so its GPU conditions are removed.")
    return expected, warnings
