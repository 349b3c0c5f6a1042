"""Checks across the variables of all roles: names that are nearly ours, and values that differ between hosts."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping
from typing import Any

from ..module_utils.errors import MetalwakeError
from .components.registry import COMPONENTS
from .options import Option, options_of

_SET_BY_US = {"metalwake_awake", "metalwake_hardware"}
_TYPO_LIKENESS = 0.9


def _all_options() -> dict[str, Option]:
    return {name: one for component in COMPONENTS.values() for name, one in options_of(component.settings).items()}


def refuse_typos(names: Iterable[str]) -> list[str]:
    """Refuse what is nearly one of our variables, and return warnings for what merely starts like one.

    Either would be ignored without a word, and the default used instead.
    """
    known = _all_options().keys() | _SET_BY_US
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
    prefixes = ("gpu_shared_", *(f"{role}_" for role in COMPONENTS))
    return [
        f"Metalwake has no variable {name}, so it has no effect here. See docs/variables.md."
        for name in unknown
        if name.startswith(prefixes)
    ]


def refuse_disagreement(hosts: Mapping[str, Mapping[str, Any]]) -> None:
    """A component is planned once, from one host's variables, so which host comes first must not matter."""
    first, *others = hosts
    for name in (name for name, declared in _all_options().items() if not declared.per_host):
        for other in others:
            if hosts[other].get(name) != hosts[first].get(name):
                raise MetalwakeError(
                    f"{name} differs between the hosts {first} and {other}, but it holds for the whole cluster. "
                    "Set it once, for the group all."
                )
