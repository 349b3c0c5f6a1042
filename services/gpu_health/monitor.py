"""What a monitor tells the detector, whichever way it gets there and whatever hardware it is about."""

from __future__ import annotations

import enum
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Protocol

from ...plugins.module_utils.gpu_health.conditions import ConditionType

_MESSAGE_LIMIT = 480


class Health(enum.IntEnum):
    """The values are the exit codes of a detector plugin."""

    HEALTHY = 0
    PROBLEM = 1
    UNKNOWN = 2


@dataclass(frozen=True)
class Verdict:
    condition: ConditionType
    state: Health
    detail: str = ""

    @property
    def message(self) -> str:
        return self.condition.healthy_message if self.state is Health.HEALTHY else one_line(self.detail)


@dataclass(frozen=True)
class Event:
    reason: str
    message: str
    time: datetime = field(default_factory=lambda: datetime.now(UTC))


class Monitor(Protocol):
    def configure(self, parameters: Mapping[str, str]) -> None:
        """Take the parameters that a detector sends with each request."""

    def verdicts(self) -> Sequence[Verdict]:
        """The same conditions in the same order each time, without waiting on hardware."""


def one_line(text: str) -> str:
    """Short printable ASCII without `%`, since the detector uses a message as a format string."""
    line = re.sub(r"[^!-~]+", " ", text.replace("%", " percent")).strip()
    return line if len(line) <= _MESSAGE_LIMIT else line[: _MESSAGE_LIMIT - 3] + "..."
