"""Lengths of time as users write them for Go programs and Prometheus."""

from __future__ import annotations

import re

from .errors import MetalwakeError

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_NUMBER = r"[0-9]{1,9}(?:\.[0-9]+)?"
_PART = rf"({_NUMBER})(ms|s|m|h)"
_SPOKEN_PART = rf"({_NUMBER}) ?([A-Za-z]+) ?"
_SPOKEN = {
    "ms": 0.001,
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
}


def parse_duration(value: object) -> float:
    """The seconds in `15`, `10s`, `500ms` or `1m30s`."""
    text = str(value).strip()
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if not re.fullmatch(f"(?:{_PART})+", text):
        raise MetalwakeError(f"{text!r} is not a length of time. Write it as in 15, 10s, 500ms or 1m30s.")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, text))


def seconds_meant(text: str) -> float | None:
    """Also reads informal spellings, such as `10 min` and `1 day`. None if it is not a length of time."""
    text = text.strip()
    if not re.fullmatch(rf"{_NUMBER}|(?:{_SPOKEN_PART})+", text):
        return None
    parts = [(number, unit.lower()) for number, unit in re.findall(_SPOKEN_PART, text)] or [(text, "s")]
    if any(unit not in _SPOKEN for _number, unit in parts):
        return None
    return sum(float(number) * _SPOKEN[unit] for number, unit in parts)
