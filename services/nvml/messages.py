"""What the back end and its child tell each other, besides readings."""

from __future__ import annotations

from dataclasses import dataclass

# The longest that a healthy child stays silent between collections.
HEARTBEAT = 0.5


@dataclass(frozen=True, slots=True)
class ChildConfig:
    interval: float
    validate_inforom: bool
    avoid_until: dict[int, float]  # GPU index to monotonic time.


@dataclass(frozen=True, slots=True)
class Progress:
    """A sign of life that names the GPU about to be read, so that a hang can be blamed on that GPU."""

    gpu_index: int | None = None
