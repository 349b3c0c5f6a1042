"""Whether pods can be given /dev/net/tun. The device is never opened, because that would load its module."""

from __future__ import annotations

import os
import re
from pathlib import Path

from .model import Tun
from .sysfs import read

_DEVICE_NUMBER = os.makedev(10, 200)


def find_tun(root: Path) -> Tun:
    loaded = (root / "sys/class/misc/tun").exists()
    reason = _why_unusable(root, loaded)
    return {"usable": reason is None, "loaded": loaded, "reason": reason}


def loads_at_boot(root: Path) -> bool:
    """The role that writes this file can then leave the host alone."""
    return "tun" in read(root / "etc/modules-load.d/metalwake-tun.conf").splitlines()


def _why_unusable(root: Path, loaded: bool) -> str | None:
    device = root / "dev/net/tun"
    if device.exists() and not (device.is_char_device() and device.stat().st_rdev == _DEVICE_NUMBER):
        return "/dev/net/tun is not the TUN device; a host-path mount may have left it. Remove it, then reboot."
    if loaded and not device.exists():
        return "/dev/net/tun is missing. In an LXC container, the host must allow device 10:200 and bind-mount it."
    modules = read(root / "lib/modules" / read(root / "proc/sys/kernel/osrelease") / "modules.dep")
    if not loaded and not re.search(r"^\S*/tun\.ko\S*:", modules, re.MULTILINE):
        return "The running kernel has no tun module. Install its modules, or reboot if the kernel was upgraded."
    return None
