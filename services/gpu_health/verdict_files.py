"""Verdicts as files for a stock detector, which reads them with the role's read-verdict.sh.

Each file is one line: format version, state, expiry in seconds since boot, message.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable
from pathlib import Path

from ...plugins.module_utils.gpu_health.conditions import NOTICE, NOTICE_SECONDS
from .monitor import Event, Health, Verdict, one_line

_FORMAT = 1


def uptime() -> float:
    """Seconds since boot: the one clock that the reader has too, and that setting the date does not move."""
    return float(Path("/proc/uptime").read_text().split()[0])


def replace_file(path: Path, text: str) -> None:
    draft = path.with_name(f".{path.name}.new")
    draft.write_text(text)
    draft.replace(path)


def read_problem(path: Path) -> str:
    """The message of a verdict file that tells of a problem."""
    _format, state, _expiry, message = path.read_text().rstrip("\n").split(" ", 3)
    return message if int(state) == Health.PROBLEM else ""


class VerdictFiles:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._events: deque[Event] = deque(maxlen=100)
        self._notice_expiry = 0

    def add_event(self, event: Event) -> None:
        self._events.append(event)

    def publish(self, verdicts: Iterable[Verdict], expiry: float) -> None:
        for verdict in verdicts:
            self.write(verdict.condition.type, verdict.state, math.ceil(expiry), verdict.message)

    def publish_events(self, now: float) -> None:
        """The detector raises an event each time that it finds the notice, so a notice lasts for one of its rounds."""
        if self._events and now >= self._notice_expiry:
            self._notice_expiry = math.ceil(now) + NOTICE_SECONDS
            messages = [self._events.popleft().message for _ in range(len(self._events))]
            self.write(NOTICE, Health.PROBLEM, self._notice_expiry, one_line("; ".join(messages)))

    def write(self, name: str, state: Health, expiry: int, message: str) -> None:
        replace_file(self._directory / name, f"{_FORMAT} {state.value} {expiry} {message}\n")
