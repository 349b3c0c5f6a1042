"""Waiting for something by polling it."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TypeVar

_T = TypeVar("_T")


def wait_out(obstacle: Callable[[], _T], timeout: float, interval: float = 0.5) -> _T:
    """Ask until `obstacle()` is false or the time is up. Returns its last answer, for the caller's message."""
    deadline = time.monotonic() + timeout
    while (found := obstacle()) and time.monotonic() < deadline:
        time.sleep(interval)
    return found
