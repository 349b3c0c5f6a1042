"""Scenarios for the stand-ins of NVML and nvidia-smi.

A scenario is lines of `driver.KEY=VALUE`, `gpuN.KEY=VALUE` and `xid=N CODE`. The last line with a key wins, so a shell
can change a running scenario by appending. A reading that is absent or empty is "not supported", and `!4` fails with
error 4. The driver and each GPU also take `error` (the code that every call returns), `hang` and `crash`.
With no file, the driver is not loaded. A line that follows the comment `# until the next boot` is dropped by `boot`.
With `gpuN.recurring_xid`, every client gets that XID once, `gpuN.recurring_xid_seconds` after it began to listen.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

Keys = dict[str, object]

_UNTIL_BOOT = "# until the next boot\n"

MIB = 2**20
GIB = 2**30

NO_PERMISSION = 4
DRIVER_NOT_LOADED = 9
GPU_IS_LOST = 15
RESET_REQUIRED = 16
VERSION_MISMATCH = 18
UNKNOWN = 999


def uuid(index: int, kind: str = "GPU") -> str:
    return f"{kind}-00000000-0000-4000-8000-{index:012x}"


def _card(index: int, name: str, memory: int) -> Keys:
    return {
        "name": name,
        "uuid": uuid(index),
        "pci_address": f"0000:{index + 1:02x}:00.0",
        "temperature": 41,
        "temperature_limit": 87,
        "utilization": 12,
        "memory_utilization": 3,
        "encoder_utilization": 0,
        "decoder_utilization": 0,
        "memory_total": memory,
        "memory_reserved": 512 * MIB,
        "memory_used": 2 * GIB,
        "power_milliwatts": 71_500,
        "power_limit_milliwatts": 400_000,
        "energy_millijoules": 9_000_000,
        "graphics_clock_mhz": 1275,
        "sm_clock_mhz": 1260,
        "memory_clock_mhz": 1593,
        "clock_events": 0,
        "recovery_action": 0,
        "pcie_replays": 0,
        "pcie_generation": 4,
        "pcie_width": 16,
        "processes": "none",
        "graphics_processes": "none",
        "mps_processes": "none",
    }


_ROWS = [f"remapped_rows_{kind}" for kind in ("correctable", "uncorrectable", "pending", "failed")]
_ECC = [f"ecc_{kind}{span}" for kind in ("corrected", "uncorrected") for span in ("", "_lifetime")]
_NVLINK_ERRORS = [f"nvlink_{kind}_errors" for kind in ("replay", "recovery", "crc")]


def data_centre(index: int = 0, **keys: object) -> Keys:
    """Passive, with ECC, row remapping and two NVLinks. For an older card, add `retired_pages_single_bit`,
    `retired_pages_double_bit` and `retired_pages_pending`."""
    zeros = [*_ROWS, *_ECC, *_NVLINK_ERRORS, "sram_threshold_exceeded", "inforom_corrupt", "mig_enabled"]
    own = {"memory_temperature": 48, "memory_temperature_limit": 95, "nvlinks": "11", **dict.fromkeys(zeros, 0)}
    return _card(index, "NVIDIA A100-SXM4-80GB", 80 * GIB) | own | keys


def consumer(index: int = 0, **keys: object) -> Keys:
    """A fan, no ECC, and a temperature limit that is told only as a margin."""
    own = {"fan_speed": 30, "temperature_limit": None, "temperature_margin": 43, "temperature_limit_offset": 0}
    return _card(index, "NVIDIA GeForce RTX 4090", 24 * GIB) | own | {"memory_temperature": 0} | keys


def mig(index: int = 0, **keys: object) -> Keys:
    """Two instances with an empty slot between them, as an unprivileged client sees them."""
    card = data_centre(index, mig_enabled=1, utilization=None, encoder_utilization=None, decoder_utilization=None)
    card |= dict.fromkeys(_ROWS) | dict.fromkeys(("memory_total", "processes"), f"!{NO_PERMISSION}")
    for slot, profile, memory in ((0, "3g.40gb", 40 * GIB), (2, "1g.10gb", 10 * GIB)):
        instance = {
            "uuid": uuid(index * 8 + slot, "MIG"),
            "name": f"{card['name']} MIG {profile}",
            "gpu_instance": slot + 1,
            "compute_instance": 0,
            "memory_total": memory,
            "memory_reserved": 0,
            "memory_used": GIB,
        }
        card |= {f"mig{slot}.{key}": value for key, value in instance.items()}
    return card | keys


def unified_memory(index: int = 0, **keys: object) -> Keys:
    return _card(index, "NVIDIA GB10", 0) | {"memory_total": None, "power_limit_milliwatts": None} | keys


def processes(memory_by_pid: Mapping[int, int | None]) -> str:
    """The value of `processes`, `graphics_processes` or `mps_processes`."""
    return " ".join(f"{pid}:{-1 if used is None else used}" for pid, used in memory_by_pid.items()) or "none"


def _lines(owner: str, keys: Mapping[str, object]) -> str:
    texts = {key: int(value) if isinstance(value, int) else value for key, value in keys.items()}
    return "".join(f"{owner}.{key}={'' if text is None else text}\n" for key, text in texts.items())


def render(gpus: Sequence[Keys], **driver: object) -> str:
    head = _lines("driver", {"version": "580.82.07", "count": len(gpus), **driver})
    return head + "".join(_lines(f"gpu{index}", gpu) for index, gpu in enumerate(gpus))


@dataclass(frozen=True)
class ScenarioFile:
    """Each change replaces the file at once, so that no client reads half of it."""

    path: Path

    def play(self, *gpus: Keys, **driver: object) -> None:
        # Clients count XID lines to tell which are new.
        history = self.path.read_text().splitlines(keepends=True) if self.path.exists() else []
        self._replace(render(gpus, **driver) + "".join(line for line in history if line.startswith("xid=")))

    def set(self, index: int, **keys: object) -> None:
        self._append(_lines(f"gpu{index}", keys))

    def set_driver(self, **keys: object) -> None:
        self._append(_lines("driver", keys))

    def xid(self, index: int, code: int) -> None:
        self._append(f"xid={index} {code}\n")

    def fall_off_the_bus(self, index: int) -> None:
        """XID 79, after which the GPU answers no client, old or new, until the next boot."""
        self._append(f"xid={index} 79\n{_UNTIL_BOOT}gpu{index}.error={GPU_IS_LOST}\n")

    def mismatch_until_boot(self) -> None:
        self._append(f"{_UNTIL_BOOT}driver.error={VERSION_MISMATCH}\n")

    def xid_at_every_boot(self, index: int, code: int, after_seconds: int = 0) -> None:
        """Now too, and until the next `play`."""
        self.set(index, recurring_xid_seconds=after_seconds, recurring_xid=code)

    def boot(self) -> None:
        self._replace(re.sub(f"{_UNTIL_BOOT}.*\n", "", self.path.read_text()))

    def _append(self, lines: str) -> None:
        self._replace(self.path.read_text() + lines)

    def _replace(self, text: str) -> None:
        draft = self.path.with_name(f".{self.path.name}.new")
        draft.write_text(text)
        draft.chmod(0o644)
        draft.replace(self.path)
