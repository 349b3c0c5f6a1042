"""How a role's variables are declared: as the fields of a frozen dataclass, each made with `option`.

The argument spec follows from that class, and `make docs` writes the role's YAML files from the spec. A field's
annotation gives the type:

    str, int, float, bool, dict    the same type in Ansible
    object                         raw
    list[X]                        a list of X
    Literal["a", "b"]              text with these choices
    a dataclass                    a dict with its fields as sub-options
    X | None                       X, which may be left unset
"""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import MISSING, asdict, dataclass, field, fields, is_dataclass, replace
from functools import cache
from types import UnionType
from typing import Any, ClassVar, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from .forms import Form

_T = TypeVar("_T")
_REQUIRED: Any = MISSING
_ANSIBLE_TYPES = {str: "str", int: "int", float: "float", bool: "bool", dict: "dict", list: "list", object: "raw"}


@dataclass(frozen=True)
class Option:
    description: tuple[str, ...]
    default: object
    per_host: bool
    shared_name: str
    context: Mapping[str, Any]
    """What `validation` needs beyond Ansible's own keys."""
    # `options_of` fills these in, since a field knows neither until its class is complete.
    field_name: str = ""
    annotation: Any = None

    @property
    def item_type(self) -> Any:
        """The type of a list's elements, or else of the option itself."""
        return get_args(self.annotation)[0] if get_origin(self.annotation) is list else self.annotation

    @property
    def sub_options(self) -> type | None:
        item = self.item_type
        return item if isinstance(item, type) and is_dataclass(item) else None


def option(
    *description: str,
    default: _T = _REQUIRED,
    per_host: bool = False,
    shared_name: str = "",
    form: Form | None = None,
    secret: bool = False,
    command: bool = False,
) -> _T:
    """Declare a variable, with one or more paragraphs of `description`. Without a default it is required.

    It is called ROLE_FIELD, unless several roles read it under one `shared_name`.
    Only a `per_host` variable may differ between hosts. `SiteMachine.settings` gives one machine's value.
    Every number needs a `form`, from `forms`. No message shows a `secret`. A `command` is a program and its arguments.
    """
    context = {"form": form, "secret": secret or command, "command": command}
    metadata = {Option: Option(description, default, per_host, shared_name, context)}
    if default is _REQUIRED:
        return field(metadata=metadata)  # type: ignore[no-any-return]
    return field(default_factory=lambda: copy.deepcopy(default), metadata=metadata)


@dataclass(frozen=True, kw_only=True)
class RoleSettings:
    """One role's variables. A subclass's docstring is the role's documentation: a summary, then paragraphs."""

    role: ClassVar[str]


@dataclass(frozen=True, kw_only=True)
class ComponentSettings(RoleSettings):
    """The settings of a role that can be switched off."""

    enabled: bool = option("Whether to run this component. Switching it off removes it.", default=True)


def options_of(settings: type) -> Mapping[str, Option]:
    """The options of a settings class, by the names that users write."""
    return _resolve(settings)


@cache
def _resolve(settings: type) -> Mapping[str, Option]:
    prefix = f"{settings.role}_" if issubclass(settings, RoleSettings) else ""
    hints = get_type_hints(settings)
    options = [
        replace(one.metadata[Option], field_name=one.name, annotation=_without_none(hints[one.name]))
        for one in fields(settings)
    ]
    return {one.shared_name or prefix + one.field_name: one for one in options}


def argument_spec(settings: type) -> dict[str, dict[str, Any]]:
    return {name: option_spec(one) for name, one in options_of(settings).items()}


def option_spec(declared: Option) -> dict[str, Any]:
    paragraphs, item = declared.description, declared.item_type
    spec: dict[str, Any] = {
        "description": paragraphs[0] if len(paragraphs) == 1 else list(paragraphs),
        "type": _ansible_type(declared.annotation),
        "context": declared.context,
    }
    if spec["type"] == "list":
        spec["elements"] = _ansible_type(item)
    if get_origin(item) is Literal:
        spec["choices"] = list(get_args(item))
    if declared.default is _REQUIRED:
        spec["required"] = True
    elif declared.default is not None:
        spec["default"] = _as_users_write_it(declared.default)
    if declared.sub_options:
        spec["options"] = argument_spec(declared.sub_options)
    return spec


def _without_none(annotation: Any) -> Any:
    return get_args(annotation)[0] if get_origin(annotation) in (Union, UnionType) else annotation


def _ansible_type(annotation: Any) -> str:
    if get_origin(annotation) is Literal:
        return "str"
    return "dict" if is_dataclass(annotation) else _ANSIBLE_TYPES[get_origin(annotation) or annotation]


def _as_users_write_it(default: Any) -> Any:
    if isinstance(default, list):
        return [_as_users_write_it(item) for item in default]
    if is_dataclass(type(default)):
        return {name: value for name, value in asdict(default).items() if value is not None}
    return default
