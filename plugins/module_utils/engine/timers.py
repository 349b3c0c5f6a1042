"""Timers that run while something stays true. They live in a plain dictionary of their start times."""

from __future__ import annotations


def lasted(timers: dict[str, float], name: str, running: bool, now: float) -> float:
    """For how long `running` has been true without a break. It starts or clears the timer, so call it at every step."""
    if not running:
        timers.pop(name, None)
        return 0
    return now - timers.setdefault(name, now)
