"""All of one machine's hardware facts."""

from __future__ import annotations

import platform
from pathlib import Path

from ..errors import MetalwakeError
from . import nvidia
from .gpus import find_gpus
from .host_ids import read_host_ids
from .model import Hardware
from .nics import find_nics
from .sysfs import read_fields
from .tun import find_tun


def gather(root: Path) -> Hardware:
    if not (root / "sys").is_dir():
        raise MetalwakeError(f"{root} has no sys folder. Set root to a Linux system's root folder, or a copy of one.")
    gpus = find_gpus(root)
    nvidia.add_details(root, gpus)
    processors = read_fields(root / "proc/cpuinfo")
    memory_kib = dict(read_fields(root / "proc/meminfo")).get("MemTotal", "0").split()[0]
    return {
        **read_host_ids(root),
        "architecture": platform.machine(),
        "cpu": {
            "count": sum(key == "processor" for key, value in processors),
            "model": dict(processors).get("model name"),
        },
        "memory": {"total_bytes": int(memory_kib) * 1024},
        "gpus": gpus,
        "nvidia_runtime": nvidia.find_runtime(root),
        "tun": find_tun(root),
        "nics": find_nics(root),
    }
