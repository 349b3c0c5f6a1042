"""Times, amounts and lists as people read them. Times are UTC."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime


def length(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 300:
        return f"{max(0, round(seconds))} s"
    if minutes < 100:
        return f"{minutes} min"
    hours = seconds / 3600
    return f"{hours:.1f}".removesuffix(".0") + " h" if hours < 10 else f"{hours:,.0f} h"


def amount(number: float) -> str:
    """About three digits, and never a 0 for something that is there."""
    if 0 < number < 0.001:
        return "under 0.001"
    digits = 0 if number >= 100 or not number else 1 if number >= 10 else 2 if number >= 0.1 else 3
    return f"{number:,.{digits}f}"


def kilowatt_hours(seconds: float, watts: float) -> float:
    return seconds * watts / 3.6e6


def moment(time: float, now: float) -> str:
    then, today = datetime.fromtimestamp(time, UTC), datetime.fromtimestamp(now, UTC).date()
    return f"{then:%H:%M} UTC" if then.date() == today else f"{then:%Y-%m-%d %H:%M} UTC"


def timestamp(time: float) -> str:
    """For programs. Empty for no time."""
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%SZ}" if time else ""


def some(names: Sequence[str], most: int = 3) -> str:
    shown = list(names) if len(names) <= most + 1 else [*names[:most], f"{len(names) - most:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:].rstrip('.')}." if clause else ""
