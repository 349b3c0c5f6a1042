"""From the values that Ansible hands us to checked ones of built-in types.

Ansible's validator converts what it should refuse, and quotes what it refuses. So each value is read here first, by
its argument spec. A spec's `context` may hold a `form`, and say that the option is `secret` or a `command`.
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Mapping
from typing import Any

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.module_utils.common.validation import check_type_bool, check_type_dict

from ..module_utils.documents import Dialect, DocumentError, read_yaml
from ..module_utils.errors import MetalwakeError
from .forms import Unfit, duration

Spec = Mapping[str, Any]


def plain(value: Any) -> Any:
    """Ansible's lazy, tagged or vaulted values as the built-in types that JSON knows."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if value is None or isinstance(value, bool):
        return value
    for builtin in (int, float):
        if isinstance(value, builtin):
            return builtin(value)
    # Joining makes a new string, without the tags that str() would keep.
    return "".join(iter(str(value)))


def validated(spec: Mapping[str, Spec], values: Mapping[str, Any], **constraints: Any) -> dict[str, Any]:
    """`values` converted to the types of an argument spec, so that "5" from a survey is the number 5."""
    read = {name: _read(name, value, spec[name]) if name in spec else value for name, value in plain(values).items()}
    result = ArgumentSpecValidator(spec, **constraints).validate(read)
    if result.error_messages:
        raise MetalwakeError("; ".join(result.error_messages))
    parameters: dict[str, Any] = result.validated_parameters
    return parameters


def holds_secret(spec: Spec) -> bool:
    return bool(spec.get("context", {}).get("secret")) or any(map(holds_secret, spec.get("options", {}).values()))


def _read(name: str, value: Any, spec: Spec, *, beside_secret: bool = False) -> Any:
    """A mistake in the punctuation can move a password into the option beside it, so that one is not shown either."""
    if value is None:
        return None
    hidden, form = beside_secret or holds_secret(spec), spec.get("context", {}).get("form")
    read: Any
    try:
        if spec.get("type") == "list":
            each = {**spec, "type": spec.get("elements", "raw"), "context": {}}
            entries = enumerate(_list(name, value, spec), 1)
            read = [_read(f"{name}, entry {n},", item, each, beside_secret=hidden) for n, item in entries]
        else:
            read = _single(value, spec)
            if "options" in spec:
                read = _section(name.replace(", entry ", "[").replace(",", "]"), read, spec["options"], hidden)
        return form(read) if form else read
    except Unfit as error:
        is_harmless = not hidden and re.fullmatch(r"[-\w .,%\[\]']{0,60}", str(value))
        # Under [GROUP:vars], Ansible takes all that follows the = for the value.
        comment = " Put a comment on a line of its own." if isinstance(value, str) and re.search(" [#;]", value) else ""
        raise MetalwakeError(f"{name} is {repr(value) if is_harmless else 'refused'}. {error}{comment}") from None


def _single(value: Any, spec: Spec) -> Any:
    kind = spec.get("type", "str")
    try:
        if kind == "bool":
            return check_type_bool(value)
        if kind == "dict":
            return dict(check_type_dict(value))
    except (TypeError, ValueError):
        raise Unfit(
            "It takes true or false."
            if kind == "bool"
            else "It takes a dictionary. In YAML, write {key: value}. With -e or in an INI file, write it as JSON."
        ) from None
    return _text(value, spec) if kind in ("str", "path") else value


def _text(value: object, spec: Spec) -> str:
    if "choices" in spec and value not in spec["choices"]:
        raise Unfit(f"It takes one of {', '.join(spec['choices'])}.")
    if isinstance(value, bool):
        raise Unfit(
            "It takes text, and YAML reads words such as on, no and true as booleans. Put it in quotes, "
            "or end its template with | string."
        )
    if isinstance(value, dict | list):
        raise Unfit("It takes one piece of text. If that starts with a bracket or holds a colon, put it in quotes.")
    # A number gets here only if `spelling` could not tell how it was typed. A changed name gets noticed, but a changed
    # password does not.
    is_unsure = isinstance(value, float) or (isinstance(value, int) and holds_secret(spec))
    if is_unsure and spec.get("context", {}).get("form") is not duration:
        raise Unfit("It takes text, and was read as a number, which may have changed its digits. Put it in quotes.")
    return str(value)


class _AllText(Dialect):
    def value(self, scalar: Any) -> object:
        return scalar.value


def _list(name: str, value: object, spec: Spec) -> list[Any]:
    if isinstance(value, dict):
        raise Unfit("It takes a list. Start each entry with a dash.")
    if isinstance(value, list):
        if None in value:
            raise Unfit('One of its entries is empty. Remove it, or write "" for empty text.')
        return value
    if not isinstance(value, str):
        return [value]
    entries = _split(value.strip())
    # Ansible checks a role's variables again, and refuses these unless its own split at the commas is right.
    is_strict = "choices" in spec or spec.get("elements") == "dict"
    if entries is None or (is_strict and entries != value.split(",")):
        with_e = f""" With -e, write JSON: -e '{{"{name}": ["one", "two"]}}'.""" if name.isidentifier() else ""
        raise Unfit(f"It takes a list, and this is text. In YAML, write [one, two].{with_e}")
    if spec.get("context", {}).get("command") and entries and " " in entries[0] and "[" not in value[:1]:
        raise Unfit("No shell runs it, so it takes a list: the program, then each argument, as in [sleep, '5'].")
    return entries


def _split(text: str) -> list[Any] | None:
    """`a, b` or `[a, b]`, as -e and INI files hand them over. None where the text is not a complete list."""
    if not text.startswith("["):
        entries = [entry.strip() for entry in text.split(",") if entry.strip()]
        return None if text.endswith("]") and "[" not in text else entries
    try:
        entries = read_yaml(text, _AllText())[0]
    except DocumentError:
        return None
    return entries if isinstance(entries, list) else None


def _section(name: str, given: dict[str, Any], options: Mapping[str, Spec], hidden: bool) -> dict[str, Any]:
    for key in (key for key in given if key not in options):
        close = difflib.get_close_matches(str(key).lower(), options, n=1)
        cure = f"Did you mean {close[0]}?" if close else f"It takes {', '.join(options)}."
        if hidden:
            raise Unfit(f"It has an unknown key. {cure} Put a password in quotes, with a space after its colon.")
        raise Unfit(f"It has the unknown key {key}. {cure}")
    if missing := [key for key, spec in options.items() if spec.get("required") and given.get(key) is None]:
        raise Unfit(f"It needs a value for {' and '.join(missing)}. Put a value that starts with # in quotes.")
    return {key: _read(f"{name}.{key}", value, options[key], beside_secret=hidden) for key, value in given.items()}
