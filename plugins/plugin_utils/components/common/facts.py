"""What a machine's hardware facts mean for pods, and how to say it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from ....module_utils.hardware.model import OTHER_VENDOR, DiscoveredGpu, Hardware


def schedulable_gpus(hardware: Hardware, vendor: str) -> list[DiscoveredGpu]:
    if vendor == "nvidia" and not hardware["nvidia_runtime"]["installed"]:
        return []
    return [gpu for gpu in hardware["gpus"] if gpu["vendor"] == vendor and gpu["usable"]]


def describe(hardware: Hardware) -> str:
    parts = [f"{hardware['cpu']['count']} CPUs", f"{hardware['memory']['total_bytes'] / (1 << 30):.0f} GiB"]
    return ", ".join([*parts, describe_gpus(hardware) or "no GPU", "TUN" if hardware["tun"]["usable"] else "no TUN"])


def describe_gpus(hardware: Hardware) -> str:
    models = Counter(_model(gpu) + ("" if gpu["usable"] else " (not usable)") for gpu in hardware["gpus"])
    return ", ".join(f"{count} x {model}" for model, count in models.items())


def _model(gpu: DiscoveredGpu) -> str:
    return gpu.get("model") or f"{_title(gpu)} {gpu['device_id']}"


def _title(gpu: DiscoveredGpu) -> str:
    if gpu["vendor"] != OTHER_VENDOR:
        return f"{gpu['vendor']} GPU"
    return f"vendor {gpu['vendor_id']} GPU" if "vendor_id" in gpu else "integrated GPU"


def _gpu_problems(gpus: Iterable[DiscoveredGpu]) -> Iterator[str]:
    for gpu in gpus:
        if problem := gpu.get("reason") or gpu.get("trouble"):
            yield f"the {_title(gpu)} at {gpu.get('platform_device') or gpu['pci_address']} cannot be used. {problem}"


def remarks(hardware: Hardware) -> Iterator[str]:
    """GPUs of makers that we have no plugin for. Every Raspberry Pi has one, so they are not reported as problems."""
    return _gpu_problems(gpu for gpu in hardware["gpus"] if gpu["vendor"] == OTHER_VENDOR)


def problems(hardware: Hardware) -> Iterator[str]:
    """Hardware that is there and cannot be used, each with what to do about it."""
    yield from _gpu_problems(gpu for gpu in hardware["gpus"] if gpu["vendor"] != OTHER_VENDOR)
    driven = any(gpu["vendor"] == "nvidia" and gpu["usable"] for gpu in hardware["gpus"])
    if driven and not hardware["nvidia_runtime"]["installed"]:
        yield (
            "pods cannot use its NVIDIA GPUs. Install the NVIDIA Container Toolkit, add its runtime to containerd "
            "or CRI-O (k3s and RKE2 find it when restarted), and run again."
        )
    if not hardware["tun"]["usable"]:
        yield f"pods cannot have a TUN device. {hardware['tun']['reason']}"
