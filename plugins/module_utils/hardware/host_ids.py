"""What tells this machine, and its present boot, from all others."""

from __future__ import annotations

from pathlib import Path

from .model import HostIds
from .sysfs import read


def read_host_ids(root: Path) -> HostIds:
    return {
        "hostname": read(root / "proc/sys/kernel/hostname"),
        "machine_id": read(root / "etc/machine-id") or None,
        "system_uuid": read(root / "sys/class/dmi/id/product_uuid").lower() or None,
        "boot_id": read(root / "proc/sys/kernel/random/boot_id") or None,
    }
