"""The resets that drivers have begun. A reset can hang too, and then no line of the log says that it failed."""

from __future__ import annotations

from collections.abc import Callable

from ..gpus.readings import Gpu, GpuState
from .drm_log import RESET_BEGAN, Meaning

# A reset takes a few seconds, and longer while it waits for firmware that does not answer.
_BLOCKING_SECONDS = 60
_OVERDUE_SECONDS = 120


def is_silent(gpu: Gpu) -> bool:
    """During a reset, the driver refuses to read the sensors."""
    return not gpu.suspended and gpu.temperature is None and gpu.utilization is None


class Resets:
    """Each `key` is a GPU's, as in a latch."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._hung_at: dict[str, float] = {}
        self._began_at: dict[str, float] = {}

    def note_hang(self, key: str, gpu: Gpu | None) -> None:
        # Further hangs of a GPU that is already stuck must not excuse it for ever.
        if not (gpu and gpu.state is GpuState.STUCK):
            self._hung_at[key] = self._clock()

    def note_line(self, key: str, meaning: Meaning) -> None:
        if meaning is RESET_BEGAN:
            self._began_at[key] = self._clock()
        elif meaning.concludes_reset:
            self._began_at.pop(key, None)

    def excuse(self, key: str, gpu: Gpu) -> bool:
        """Whether to tolerate a stuck GPU for now: while its driver resets it, a read of its files may block."""
        hung_at = self._hung_at.get(key)
        return gpu.state is GpuState.STUCK and hung_at is not None and self._clock() < hung_at + _BLOCKING_SECONDS

    def is_overdue(self, key: str, gpu: Gpu) -> bool:
        """The log may have lost the line that ended the reset, so the sensors must be silent too."""
        return is_silent(gpu) and key in self._began_at and self._clock() >= self._began_at[key] + _OVERDUE_SECONDS
