"""A monitor that has nothing to do with GPUs: can this node make tunnels?"""

from __future__ import annotations

import fcntl
from collections.abc import Mapping
from pathlib import Path

from ...plugins.module_utils.gpu_health.conditions import TUN_UNAVAILABLE
from .monitor import Health, Verdict

_TUNGETFEATURES = 0x800454CF


class TunMonitor:
    def __init__(self, device: Path) -> None:
        self._device = device

    def configure(self, parameters: Mapping[str, str]) -> None:
        """It has no parameters."""

    def verdicts(self) -> list[Verdict]:
        try:
            # Only the TUN driver answers this request, and it makes no interface.
            with self._device.open("r+b", buffering=0) as device:
                fcntl.ioctl(device, _TUNGETFEATURES, bytes(4))
        except PermissionError:
            return [Verdict(TUN_UNAVAILABLE, Health.UNKNOWN, f"the health daemon may not open {self._device}")]
        except OSError as error:
            return [Verdict(TUN_UNAVAILABLE, Health.PROBLEM, f"{self._device}: {error.strerror}. Run `modprobe tun`")]
        return [Verdict(TUN_UNAVAILABLE, Health.HEALTHY)]
