"""What a machine's hardware facts mean for pods, and how to say it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from ....module_utils.hardware.model import DiscoveredGpu, Hardware


def schedulable_gpus(hardware: Hardware, vendor: str) -> list[DiscoveredGpu]:
    if vendor == "nvidia" and not hardware["nvidia_runtime"]["installed"]:
        return []
    return [gpu for gpu in hardware["gpus"] if gpu["vendor"] == vendor and gpu["usable"]]


def describe(hardware: Hardware) -> str:
    parts = [f"{hardware['cpu']['count']} CPUs", f"{hardware['memory']['total_bytes'] / (1 << 30):.0f} GiB"]
    return ", ".join([*parts, describe_gpus(hardware) or "no GPU", "TUN" if hardware["tun"]["usable"] else "no TUN"])


def describe_gpus(hardware: Hardware) -> str:
    models = Counter(gpu.get("model") or f"{gpu['vendor']} GPU {gpu['device_id']}" for gpu in hardware["gpus"])
    return ", ".join(f"{count} x {model}" for model, count in models.items())


def problems(hardware: Hardware) -> Iterator[str]:
    """Hardware that is there and cannot be used, each with what to do about it."""
    for gpu in hardware["gpus"]:
        if problem := gpu.get("reason") or gpu.get("trouble"):
            yield f"the {gpu['vendor']} GPU at {gpu['pci_address']} cannot be used. {problem}"
    driven = any(gpu["vendor"] == "nvidia" and gpu["usable"] for gpu in hardware["gpus"])
    if driven and not hardware["nvidia_runtime"]["installed"]:
        yield (
            "pods cannot use its NVIDIA GPUs. Install the NVIDIA Container Toolkit, add its runtime to containerd "
            "or CRI-O (k3s and RKE2 find it when restarted), and run again."
        )
    if not hardware["tun"]["usable"]:
        yield f"pods cannot have a TUN device. {hardware['tun']['reason']}"
