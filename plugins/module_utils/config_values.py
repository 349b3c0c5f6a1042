"""A config file's values, each read as the type that its field has. YAML alone would guess the type from the look."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import msgspec
import yaml
from msgspec import inspect

from .documents import Dialect, DocumentError, read_yaml
from .durations import seconds_meant
from .errors import MetalwakeError

_T = TypeVar("_T")
_type_info: Callable[[Any], inspect.Type] = cache(inspect.type_info)
_NULLS = ("", "~", "null", "Null", "NULL")


class _Unquoted(str):
    """A value that is text or something else, depending on its field."""

    __slots__ = ()


class _Undecided(Dialect):
    def value(self, scalar: yaml.ScalarEvent) -> object:
        if scalar.tag:
            return super().value(scalar)
        if not scalar.implicit[0]:
            return scalar.value
        return None if scalar.value in _NULLS else _Unquoted(scalar.value)


def read_config(content: bytes) -> object:
    """The file's one document, for `convert`."""
    documents = [one for one in read_yaml(content, _Undecided()) if one is not None]
    if len(documents) > 1:
        raise DocumentError("it holds several YAML documents. Remove the --- between them")
    if not documents:
        raise DocumentError("it is empty. Give it `nodeGroup` and `nodes`")
    return documents[0]


def convert(data: object, kind: type[_T], what: str) -> _T:
    """`what` starts the error message."""
    try:
        return msgspec.convert(_as_meant(data, _type_info(kind), "$"), kind, strict=False)
    except (msgspec.ValidationError, DocumentError) as error:
        raise MetalwakeError(f"{what}: {error}") from error


def _as_meant(value: Any, kind: inspect.Type, path: str) -> Any:
    """A value that does not fit `kind` is left as it is, so that msgspec refuses it."""
    if value is None or isinstance(kind, inspect.AnyType):
        return value
    if isinstance(kind, inspect.UnionType):
        choices = [one for one in kind.types if not isinstance(one, inspect.NoneType)]
        return _as_meant(value, choices[0], path) if len(choices) == 1 else _as_yaml_reads(value)
    if isinstance(kind, inspect.Metadata) and isinstance(kind.type, inspect.FloatType):
        # Only lengths of time have a description, which is what makes this Metadata.
        return _seconds(_as_yaml_reads(value), kind.type, path)
    if isinstance(kind, inspect.StructType) and isinstance(value, dict):
        fields = {field.encode_name: field.type for field in kind.fields}
        for key in (key for key in value if key not in fields):
            raise DocumentError(_unknown_field(key, value[key], list(fields), path))
        return {key: _as_meant(item, fields[key], f"{path}.{key}") for key, item in value.items()}
    if isinstance(kind, inspect.DictType) and isinstance(value, dict):
        return {key: _as_meant(item, kind.value_type, path) for key, item in value.items()}
    if isinstance(kind, inspect.ListType) and isinstance(value, list):
        return [_as_meant(item, kind.item_type, f"{path}[{n}]") for n, item in enumerate(value)]
    if isinstance(kind, inspect.ListType):
        raise DocumentError(f"`{path}` must be a list. Write it as [one, two], or start each entry with a dash")
    if isinstance(kind, inspect.StrType | inspect.LiteralType) and isinstance(value, str):
        return str(value)
    return _as_yaml_reads(value)


def _as_yaml_reads(value: object) -> object:
    if not isinstance(value, _Unquoted):
        return value
    text = str(value)
    # To YAML, a leading zero means octal.
    if re.fullmatch("[0-9]{1,30}", text):
        return int(text)
    return Dialect().value(yaml.ScalarEvent(None, None, (True, False), text))


def _seconds(value: object, limits: inspect.FloatType, path: str) -> float:
    seconds = seconds_meant(value) if isinstance(value, str) else value
    if seconds is None:
        # Text such as 1e3, which YAML does not take for a number.
        seconds = _number(value)
    if isinstance(seconds, bool) or not isinstance(seconds, int | float):
        raise DocumentError(f"`{path}` is not a length of time. Write seconds, or add a unit, as in 300, 90s or 5m")
    if not 0 <= seconds <= (limits.le or seconds) or seconds == limits.gt:
        least = "0 or more" if limits.gt is None else "more than 0"
        raise DocumentError(f"`{path}` must be {least}, and at most {limits.le:g} seconds")
    return seconds


def _number(value: object) -> float | None:
    try:
        return msgspec.convert(value, float, strict=False)
    except msgspec.ValidationError:
        return None


def _unknown_field(key: str, value: object, known: list[str], path: str) -> str:
    # A key with no value may be a password that lacks the space after its colon, or has a comma in it.
    shown = f"unknown field `{key}`" if value is not None and re.fullmatch(r"[\w-]{1,40}", key) else "an unknown field"
    by_lower_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(key.lower().replace("_", ""), by_lower_case, n=1, cutoff=0.7)
    cure = f"Did you mean `{by_lower_case[close[0]]}`?" if close else f"It takes {', '.join(known)}"
    return f"`{path}` has {shown}. {cure}"
