"""The roles' variables, as their argument specs declare them."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from ..module_utils.errors import MetalwakeError

ROLES = (
    "metalwake",
    "discovery",
    "tun_plugin",
    "intel_gpu_plugin",
    "nvidia_gpu_plugin",
    "amd_gpu_plugin",
    "descheduler",
    "gpu_exporter",
    "gpu_health",
    "power",
    "autoscaler",
)
COLLECTION_ROOT = Path(__file__).parent.parent.parent

_SET_BY_US = {"metalwake_awake", "metalwake_hardware"}
_PER_HOST = {
    "metalwake_node_name",
    "metalwake_wake_sleepers",
    "gpu_shared_across_max_pods",
    "gpu_health_expected_gpus",
    "gpu_health_expected_nvlinks",
    "autoscaler_idle_watts",
}
_TYPO_LIKENESS = 0.9


def role_options(role: str) -> dict[str, dict[str, Any]]:
    specs = yaml.load((COLLECTION_ROOT / "roles" / role / "meta/argument_specs.yml").read_bytes(), yaml.CSafeLoader)
    options: dict[str, dict[str, Any]] = specs["argument_specs"]["main"]["options"]
    return options


def is_per_host(name: str) -> bool:
    return name in _PER_HOST or (name.startswith("power_") and name != "power_enabled" and "." not in name)


def refuse_typos(names: Iterable[str]) -> list[str]:
    """Refuse what is nearly one of our variables, and return warnings for what merely starts like one.

    Either would be ignored without a word, and the default used instead.
    """
    known = {option for role in ROLES for option in role_options(role)} | _SET_BY_US
    unknown = sorted(set(names) - known)
    typos = [
        f"{name} (did you mean {match}?)"
        for name in unknown
        if not name.startswith(("_", "ansible_"))
        for match in difflib.get_close_matches(name, known, n=1, cutoff=_TYPO_LIKENESS)
        # A whole word more, as in dns_autoscaler_enabled, makes it another project's variable.
        if abs(len(name) - len(match)) <= 2
    ]
    if typos:
        raise MetalwakeError(f"Unknown variable: {', '.join(typos)}. Rename or remove it.")
    prefixes = ("gpu_shared_", *(f"{role}_" for role in ROLES))
    return [
        f"Metalwake has no variable {name}, so it has no effect here. See docs/variables.md."
        for name in unknown
        if name.startswith(prefixes)
    ]


def refuse_disagreement(hosts: Mapping[str, Mapping[str, Any]]) -> None:
    """A component is planned once, from one host's variables, so which host comes first must not matter."""
    first, *others = hosts
    for name in (option for role in ROLES for option in role_options(role) if not is_per_host(option)):
        for other in others:
            if hosts[other].get(name) != hosts[first].get(name):
                raise MetalwakeError(
                    f"{name} differs between the hosts {first} and {other}, but it holds for the whole cluster. "
                    "Set it once, for the group all."
                )
