"""GPUs that are part of a system on a chip, such as a Jetson's. They are on no PCI bus, and no role drives one."""

from __future__ import annotations

import re
from pathlib import Path

from .model import OTHER_VENDOR, DiscoveredGpu
from .sysfs import link_target, read

# The device tree calls most of them gpu@ADDRESS. The others are known by what they are compatible with.
_GPU_NODE = re.compile(r"[0-9a-f]+\.gpu")
_GPU_MODEL = re.compile(
    r"nvidia,(tegra\d+-)?g[a-z]\d\d[ab]|arm,mali-(4\d\d|t\d+|midgard|bifrost|valhall.*)|brcm,.*-v3d"
    r"|qcom,adreno|vivante,gc|img,(img-|powervr).*|apple,agx.*"
)


def find_platform_gpus(root: Path) -> list[DiscoveredGpu]:
    gpus = []
    for device in sorted(root.glob("sys/bus/platform/devices/*")):
        compatible = read(device / "of_node/compatible").split("\0")
        if _GPU_NODE.fullmatch(device.name) or any(_GPU_MODEL.fullmatch(name) for name in compatible):
            gpus.append(_describe(device, compatible[0]))
    return gpus


def _describe(device: Path, model: str) -> DiscoveredGpu:
    is_jetson = model.startswith("nvidia,")
    what, plugin = ("a Jetson's GPU", "NVIDIA's") if is_jetson else ("a GPU that is part of the processor", "a")
    return {
        "vendor": "nvidia" if is_jetson else OTHER_VENDOR,
        "pci_address": "",
        "platform_device": device.name,
        "device_id": model,
        "driver": Path(link_target(device / "driver")).name or None,
        "usable": False,
        "reason": f"Metalwake does not support {what}. To give it to pods, install {plugin} device plugin yourself.",
    }
