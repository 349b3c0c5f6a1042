"""All of one machine's hardware facts."""

from __future__ import annotations

import platform
from pathlib import Path

from ..errors import MetalwakeError
from . import nvidia
from .container_runtime import find_runtime
from .gpus import find_gpus
from .host_ids import read_host_ids
from .kubelet import find_kubelet
from .model import Hardware
from .nics import find_nics
from .platform_gpus import find_platform_gpus
from .sysfs import read_fields
from .tun import find_tun


def gather(root: Path) -> Hardware:
    if not (root / "sys").is_dir():
        raise MetalwakeError(f"{root} has no sys folder. Set root to a Linux system's root folder, or a copy of one.")
    gpus = find_gpus(root)
    nvidia.add_details(root, gpus)
    kubelet = find_kubelet(root)
    container_runtime, nvidia_runtime = find_runtime(root, kubelet["runtime_socket"])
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
        "gpus": [*gpus, *find_platform_gpus(root)],
        "kubelet": kubelet,
        "container_runtime": container_runtime,
        "nvidia_runtime": nvidia_runtime,
        "tun": find_tun(root),
        "nics": find_nics(root),
    }
