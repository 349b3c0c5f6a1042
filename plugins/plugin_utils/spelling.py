"""Values as they were typed. YAML reads 01234567 as 342391 and `on` as True, but Ansible notes where each stood."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Mapping
from datetime import date
from typing import Any

import yaml

from .forms import TEXT_MAPPINGS, exact_environment
from .validation import Spec, plain

try:
    from ansible._internal._datatag._tags import Origin
except ImportError:
    # Ansible has no public way to ask. Without this one, `validation` asks the user for quotes.
    Origin = None  # type: ignore[assignment,misc]

Lines = Callable[[str], list[str]]
"""Gives the lines of the file at a path, or none if it cannot be read."""

_NUMBER = re.compile(r"(?<![\w.+-])[-+.]?\d[\w.:+-]*")
_QUOTED = re.compile(r"""(&\S+\s+)?["'|>]""")
_TEXT: Spec = {"type": "str"}


def as_typed(value: Any, spec: Spec, lines: Lines) -> Any:
    """`value` in built-in types. A number becomes the text that was typed for it, where `spec` wants text."""
    kind = spec.get("type", "str")
    if kind == "list":
        each = {**spec, "type": spec.get("elements", "raw")}
        is_list = isinstance(value, list | tuple)
        return [as_typed(item, each, lines) for item in value] if is_list else as_typed(value, each, lines)
    if kind == "dict" and isinstance(value, Mapping):
        return {plain(str(key)): _entry(key, item, spec, lines) for key, item in value.items()}
    if kind in ("str", "path", "int", "float") and (typed := _spelling(value, lines)):
        if kind in ("str", "path"):
            return typed
        # Nobody means 010 seconds as octal.
        return int(typed) if typed.isdecimal() else plain(value)
    return plain(value)


def _entry(key: object, value: object, mapping: Spec, lines: Lines) -> Any:
    form = mapping.get("context", {}).get("form")
    spec = mapping.get("options", {}).get(key, _TEXT if form in TEXT_MAPPINGS else {"type": "raw"})
    if isinstance(value, bool) and spec["type"] == "str" and (form is exact_environment or "options" in mapping):
        # What a template or JSON made a boolean goes into an environment as Ansible itself would put it there.
        return _word_after(key, value, lines) or (str(value) if form is exact_environment else value)
    return as_typed(value, spec, lines)


def _origin(value: object) -> Any:
    return Origin.get_tag(value) if Origin is not None else None


def _line(origin: Any, lines: Lines) -> str:
    return "".join(lines(origin.path)[origin.line_num - 1 : origin.line_num]) if origin.path else ""


def _word_after(key: object, value: bool, lines: Lines) -> str | None:
    """Ansible cannot note the place of a boolean, but it knows that of its key."""
    if not (origin := _origin(key)):
        return None
    if not origin.col_num:
        # In JSON and INI files, no other word becomes a boolean.
        return str(value)
    word = re.match(r"[^:]+:\s+(\w+)", _line(origin, lines)[origin.col_num - 1 :])
    return word[1] if word and _reads_as(word[1], value) else None


def _spelling(number: object, lines: Lines) -> str | None:
    if not (isinstance(number, int | float | date) and (origin := _origin(number))):
        return None
    if origin.col_num:
        text = _line(origin, lines)[origin.col_num - 1 :]
        is_computed = bool(_QUOTED.match(text))
        found = {word for word in _NUMBER.findall(text)[:1] if _reads_as(word, number)}
    elif origin.line_num:
        # An INI file gives only the line, and Python's rules apply there: 0123 stays text.
        text = _line(origin, lines)
        found = {word for word in _NUMBER.findall(text) if _reads_as(word, number, ast.literal_eval)}
        is_computed = "{{" in text
    elif isinstance(number, int):
        # It came as JSON, which has one way to write a whole number.
        return str(int(number))
    else:
        text, is_computed = " ".join(lines(origin.path)) if origin.path else "", False
        found = {word for word in set(_NUMBER.findall(text)) if _reads_as(word, number, float)}
    if is_computed and not found:
        # A number that a template worked out was never typed, so it has no digits to lose.
        return str(plain(number))
    return found.pop() if len(found) == 1 else None


def _reads_as(word: str, value: object, reader: Callable[[str], object] = yaml.safe_load) -> bool:
    try:
        return bool(reader(word) == value)
    except (yaml.YAMLError, ValueError, SyntaxError):
        return False
