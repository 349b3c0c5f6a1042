"""The active faults ("latches").

They outlive the daemon but not the boot, and stay set when the error stops appearing.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from ...plugins.module_utils.errors import MetalwakeError
from ...plugins.module_utils.gpu_health.conditions import DEGRADED
from ..gpus.readings import Gpu, GpuState
from .verdict_files import replace_file

_FORMAT = 1
_COUNTERS = ("energy", "ecc")


@dataclass
class Latch:
    gpu: str
    """Its PCI slot, `#index` if it never told that, or empty for the whole node."""
    cause: str
    """A check's name, `xid 79`, or what another driver has logged."""
    condition: str
    message: str
    signs: dict[str, float] = field(default_factory=dict)
    paused: bool = False
    """Whether the operator has paused us since the GPU was last read, as one does for a reset."""

    @property
    def from_xid(self) -> bool:
        return self.cause.startswith("xid ")


def reset_signs(gpu: Gpu) -> dict[str, float]:
    """Figures that fall back to about zero when the GPU is reset or the driver reloaded."""
    if gpu.state in (GpuState.LOST, GpuState.RESET_REQUIRED):
        return {"down": 1}
    if gpu.state is not GpuState.OK:
        return {}
    asks = None if gpu.recovery_action is None else min(gpu.recovery_action, 1)
    signs = {"down": 0, "asks_for_recovery": asks, "energy": gpu.energy_joules, "ecc": gpu.ecc_uncorrected}
    return {name: value for name, value in signs.items() if value is not None}


class Latches:
    def __init__(self, path: Path, boot_id: str) -> None:
        self._path = path
        self._boot_id = boot_id
        self._latches: dict[tuple[str, str], Latch] = {}
        self._saved = ""
        self.kernel_log_sequence = -1
        """The last record dealt with, so that a restart does not bring back a fault that was cleared."""
        if path.exists():
            self._load()

    def hold(self, latch: Latch, *, needed: bool = True) -> None:
        """Set a fault.

        On a GPU that the node does not need it only sets GPUDegraded, which takes nothing out of service.
        """
        if not needed and latch.condition != DEGRADED.type:
            latch = replace(latch, condition=DEGRADED.type, message=f"{latch.message} (the node does not need it)")
        self._latches[latch.gpu, latch.cause] = latch

    def release(self, gpu: str, cause: str) -> None:
        self._latches.pop((gpu, cause), None)

    def release_where(self, is_over: Callable[[Latch], bool]) -> None:
        self._latches = {key: latch for key, latch in self._latches.items() if not is_over(latch)}

    def note_pause(self) -> None:
        for latch in self._latches.values():
            latch.paused = True

    def was_paused(self, gpu: str, cause: str) -> bool:
        return (gpu, cause) in self._latches and self._latches[gpu, cause].paused

    def release_if_reset(self, key: str, gpu: Gpu) -> None:
        """An XID leaves no state behind that could be read again, so only signs of a reset end its fault."""
        signs = reset_signs(gpu)
        for latch in list(self._latches.values()):
            if latch.gpu == key and latch.from_xid and signs:
                fallen = {name for name, value in signs.items() if value < latch.signs.get(name, 0) / 2}
                # Without persistence mode, our own restart is enough to start the counters again.
                if fallen.difference(() if gpu.persistent or latch.paused else _COUNTERS):
                    self.release(key, latch.cause)
                latch.signs.update(signs)
                latch.paused = False

    def messages(self, condition: str) -> list[str]:
        return [latch.message for _key, latch in sorted(self._latches.items()) if latch.condition == condition]

    def save(self) -> None:
        text = json.dumps(
            {
                "format": _FORMAT,
                "boot_id": self._boot_id,
                "kernel_log_sequence": self.kernel_log_sequence,
                "latches": [asdict(latch) for latch in self._latches.values()],
            }
        )
        if text != self._saved:
            replace_file(self._path, text)
            self._saved = text

    def _load(self) -> None:
        try:
            stored = json.loads(self._path.read_bytes())
            if stored["format"] > _FORMAT:
                raise MetalwakeError(
                    f"{self._path} has format {stored['format']}, from a newer Metalwake. Upgrade Metalwake, or "
                    "delete it."
                )
            if stored["boot_id"] == self._boot_id:
                self.kernel_log_sequence = int(stored["kernel_log_sequence"])
                for fields in stored["latches"]:
                    self.hold(Latch(**fields))
        except (ValueError, KeyError, TypeError):
            raise MetalwakeError(
                f"{self._path} is damaged. Delete it. That clears the faults that were stored in it."
            ) from None
