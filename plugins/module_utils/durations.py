"""Lengths of time as users write them for Go programs and Prometheus."""

from __future__ import annotations

import re

from .errors import MetalwakeError

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_NUMBER = r"[0-9]{1,9}(?:\.[0-9]+)?"
_PART = rf"({_NUMBER})(ms|s|m|h)"


def parse_duration(value: object) -> float:
    """The seconds in `15`, `10s`, `500ms` or `1m30s`."""
    text = str(value).strip()
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if not re.fullmatch(f"(?:{_PART})+", text):
        raise MetalwakeError(f"{text!r} is not a length of time. Write it as in 15, 10s, 500ms or 1m30s.")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, text))
