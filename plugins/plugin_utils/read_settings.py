"""From Ansible's variables to a settings class: checked and converted by its argument spec, then built."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar

from ..module_utils.errors import MetalwakeError
from .options import ComponentSettings, Option, RoleSettings, argument_spec, option_spec, options_of
from .validation import validated

SettingsT = TypeVar("SettingsT", bound=RoleSettings)
Variables = Callable[[str], Any]
"""Gives a variable's value, or None where it is not set."""

# A role reads its settings several times for each machine.
_spec_of: Callable[[type], Mapping[str, Any]] = cache(argument_spec)


def read_settings(settings: type[SettingsT], variable: Variables) -> SettingsT:
    return settings(**_fields(settings, _checked(_spec_of(settings), variable)))


def with_host_values(settings: SettingsT, host: str, variable: Variables) -> SettingsT:
    """`settings`, with each per-host option as this host has it."""
    declared = {name: one for name, one in options_of(type(settings)).items() if one.per_host}
    try:
        values = _checked({name: option_spec(one) for name, one in declared.items()}, variable) if declared else {}
    except MetalwakeError as error:
        raise MetalwakeError(f"The variables of {host}: {error}") from error
    return replace(settings, **{one.field_name: _typed(one, values[name]) for name, one in declared.items()})


def is_enabled(settings: type[ComponentSettings], variable: Variables) -> bool:
    """Another role's switch. Its other variables are not read, since that role may not be in this play."""
    switch = f"{settings.role}_enabled"
    return read_settings(settings, {switch: variable(switch)}.get).enabled


def _checked(spec: Mapping[str, Any], variable: Variables) -> dict[str, Any]:
    return validated(spec, {name: value for name in spec if (value := variable(name)) is not None})


def _fields(settings: type, values: Mapping[str, Any]) -> dict[str, Any]:
    return {declared.field_name: _typed(declared, values[name]) for name, declared in options_of(settings).items()}


def _typed(declared: Option, value: Any) -> Any:
    section = declared.sub_options
    if value is None or section is None:
        return value
    if isinstance(value, list):
        return [section(**_fields(section, item)) for item in value]
    return section(**_fields(section, value))
