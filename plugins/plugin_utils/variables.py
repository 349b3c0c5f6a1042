"""Checks across the variables of all roles: names that are nearly ours, and values that differ between hosts."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache
from typing import Any

from ..module_utils.errors import MetalwakeError
from .components.registry import COMPONENTS
from .near_misses import names_used_by, refuse_near_misses, squashed
from .options import Option, option_spec, options_of
from .power.role_settings import PowerSettings
from .shared_settings import SharedSettings
from .validation import Spec

_SET_BY_US = {"metalwake_awake", "metalwake_hardware"}


@cache
def all_options() -> dict[str, Option]:
    return {name: one for component in COMPONENTS.values() for name, one in options_of(component.settings).items()}


@cache
def spec_of(name: str) -> Spec:
    """A variable that is not ours is taken as it is."""
    return option_spec(all_options()[name]) if name in all_options() else {"type": "raw"}


def unused_names(*of_hosts: Mapping[str, object]) -> set[str]:
    """Of these hosts' untemplated variables, the names that `refuse_typos` should judge."""
    used = {name for variables in of_hosts for name in names_used_by(variables, all_options())}
    return {name for variables in of_hosts for name in variables} - used


def refuse_typos(names: Iterable[str], roles: Collection[str] = COMPONENTS.keys()) -> list[str]:
    """Refuse what is nearly a variable of these roles, and return warnings for what merely starts like one."""
    known = {name for role in roles for name in options_of(COMPONENTS[role].settings)} | _SET_BY_US
    prefixes = ("gpu_shared_", *(f"{role}_" for role in roles))
    return refuse_near_misses(set(names) - all_options().keys(), known, prefixes)


def nested_variables(variables: Mapping[str, Any]) -> list[str]:
    """Warnings for settings that are nested under their role's name, as in a Helm chart's values."""
    return [
        f"{role}.{key} has no effect on Metalwake. Did you mean {name}?"
        for role in COMPONENTS
        if isinstance(variables.get(role), Mapping)
        for key in variables[role]
        for name in all_options()
        if squashed(name) == squashed(f"{role}{key}")
    ]


def refuse_disagreement(hosts: Mapping[str, Callable[[str], Any]]) -> None:
    """A component is planned once, from one host's variables, so which host comes first must not matter."""
    first, *others = hosts
    for name in (name for name, declared in all_options().items() if not declared.per_host):
        value = hosts[first](name) if others else None
        for other in others:
            if hosts[other](name) != value:
                raise MetalwakeError(
                    f"{name} differs between the hosts {first} and {other}, but it applies to the whole cluster. Set "
                    "it once, for the group all."
                )


def refuse_mistyped_groups(listed: Collection[str], groups: Mapping[str, Collection[str]]) -> None:
    """`power_control_plane_groups` may name a group that only other inventories have, but not a misspelling of a group
    of this one.
    """
    unlisted = {group.lower(): group for group in groups if group not in listed}
    for name in (name for name in listed if name not in groups and name not in PowerSettings().control_plane_groups):
        if name in groups.get("all", ()) or re.search("[*?:!&~]", name):
            raise MetalwakeError(
                f"power_control_plane_groups names {name}, which protects no host. It takes the names of groups, "
                "and neither hosts nor patterns."
            )
        for close in difflib.get_close_matches(name.lower(), unlisted, n=1, cutoff=0.85):
            raise MetalwakeError(
                f"power_control_plane_groups names {name}, which is not a group of the inventory, so it protects no "
                f"host. Did you mean {unlisted[close]}? If not, remove it."
            )


def misnamed_groups(shared: SharedSettings, groups: Collection[str]) -> list[str]:
    """Warnings for a group such as may-repair. Its hosts would go without what the user asked for."""
    ours = (shared.sleep_group, shared.repair_group)
    others = {squashed(group): group for group in groups if group not in ours}
    return [
        f"The inventory's group {others[close]} has no effect on Metalwake. Did you mean {name}?"
        for name in ours
        if name not in groups
        for close in difflib.get_close_matches(squashed(name), others, n=1, cutoff=0.85)
    ]
