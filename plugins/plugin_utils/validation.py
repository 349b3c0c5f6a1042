"""From the values that Ansible hands us to checked ones of built-in types."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ..module_utils.errors import MetalwakeError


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


def validated(spec: Mapping[str, Any], values: Mapping[str, Any], **constraints: Any) -> dict[str, Any]:
    """`values` converted to the types of an argument spec, so that "5" from a survey is the number 5."""
    result = ArgumentSpecValidator(spec, **constraints).validate(plain(values))
    if result.error_messages:
        raise MetalwakeError("; ".join(result.error_messages))
    parameters: dict[str, Any] = result.validated_parameters
    return parameters
