"""GPUs on the PCI bus, and whether a device plugin can hand each one to a pod."""

from __future__ import annotations

from pathlib import Path

from .model import OTHER_VENDOR, DiscoveredGpu
from .sysfs import read

_VENDORS = {"0x10de": "nvidia", "0x8086": "intel", "0x1002": "amd"}
_DRIVERS = {"nvidia": ("nvidia",), "intel": ("i915", "xe"), "amd": ("amdgpu",)}
_INTEL_INTEGRATED_SLOT = "0000:00:02."
_3D_CLASS = "0x0302"
_DISPLAY_CLASSES = ("0x0300", _3D_CLASS, "0x0380")
# AMD's Instinct cards have this class. Intel's devices of it are NPUs and FPGAs.
_ACCELERATOR_CLASS = "0x1200"
# Server consoles from before the BMC makers had their own chips: ES1000 and Rage XL.
_AMD_CONSOLES = ("0x515e", "0x4752")
# ASPEED, Matrox, Huawei, XGI and Silicon Motion.
_BMC_DISPLAY_VENDORS = ("0x1a03", "0x102b", "0x19e5", "0x18ca", "0x126f")
# virtio, QXL, Bochs, Cirrus, VMware, Hyper-V, VirtualBox, Amazon, Google, Parallels and S3.
_VIRTUAL_DISPLAY_VENDORS = (
    *("0x1af4", "0x1b36", "0x1234", "0x1013", "0x15ad", "0x1414"),
    *("0x80ee", "0x1d0f", "0x1ae0", "0x1ab8", "0x5333"),
)


def find_gpus(root: Path) -> list[DiscoveredGpu]:
    gpus = []
    for device in sorted(root.glob("sys/bus/pci/devices/*")):
        vendor = _VENDORS.get(read(device / "vendor"), OTHER_VENDOR)
        if _is_gpu(device, vendor):
            gpus.append(_describe(root, device, vendor))
    return gpus


def is_integrated(device: Path, vendor: str) -> bool:
    """Whether the GPU is part of the CPU. No sensor is read, so a suspended GPU stays suspended."""
    if vendor == "intel":
        return device.name.startswith(_INTEL_INTEGRATED_SLOT)
    # amdgpu has this second voltage, the northbridge's, only on an APU.
    return vendor == "amd" and any(device.glob("hwmon/hwmon*/in1_input"))


def _is_gpu(device: Path, vendor: str) -> bool:
    device_class = read(device / "class")[:6]
    # A device of the 3D class drives no screen. Hyper-V hands a share of the host's GPU to a guest as one.
    if device_class != _3D_CLASS and read(device / "vendor") in (*_BMC_DISPLAY_VENDORS, *_VIRTUAL_DISPLAY_VENDORS):
        return False
    if vendor == "amd" and read(device / "device") in _AMD_CONSOLES:
        return False
    if device_class not in _DISPLAY_CLASSES and (vendor, device_class) != ("amd", _ACCELERATOR_CLASS):
        return False
    # A card split by SR-IOV counts once. Intel's plugin hands out its virtual functions, the others the card itself.
    if vendor == "intel":
        return read(device / "sriov_numvfs") in ("", "0")
    return not (device / "physfn").is_symlink()


def _describe(root: Path, device: Path, vendor: str) -> DiscoveredGpu:
    link = device / "driver"
    driver = link.readlink().name if link.is_symlink() else None
    reason = _why_unusable(root, vendor, driver)
    gpu: DiscoveredGpu = {
        "vendor": vendor,
        "pci_address": device.name,
        "device_id": read(device / "device"),
        "driver": driver,
        "usable": reason is None,
    }
    if reason:
        gpu["reason"] = reason
    if vendor == OTHER_VENDOR:
        gpu["vendor_id"] = read(device / "vendor")
    if vendor in ("intel", "amd") and reason is None:
        gpu["integrated"] = is_integrated(device, vendor)
    if (numa_node := read(device / "numa_node")).isdigit():
        gpu["numa_node"] = int(numa_node)
    if model := read(device / "product_name"):
        gpu["model"] = model
    if (memory := read(device / "mem_info_vram_total")).isdigit():
        gpu["memory_bytes"] = int(memory)
    return gpu


def _why_unusable(root: Path, vendor: str, driver: str | None) -> str | None:
    if vendor == OTHER_VENDOR:
        return "Metalwake supports NVIDIA, Intel and AMD GPUs. To give this one to pods, install its maker's plugin."
    wanted = " or ".join(_DRIVERS[vendor])
    if driver is None:
        return f"No driver is bound to it. Install the {wanted} driver and its firmware, then reboot."
    if driver in ("vfio-pci", "pci-stub"):
        return f"The driver {driver} reserves it for virtual machines. To use it in pods, bind it to {wanted}."
    if driver not in _DRIVERS[vendor]:
        return f"The device plugin cannot use its driver, {driver}. Install {wanted}, block {driver}, then reboot."
    if vendor == "amd" and not (root / "sys/class/kfd").exists():
        return "The amdgpu driver offers no compute interface (/sys/class/kfd). Use a kernel built with HSA_AMD."
    return None
