"""Emulated hardware: the /sys and the device nodes that a machine sees in place of the host's."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from lab import nvidia
from lab.cache import cached
from lab.host import run, write
from lab.layout import MachineSpec
from lab.stand_ins import drm

_SHIM_SOURCE = Path(__file__).with_name("stand_ins") / "nic.c"
_WAKE_MAGIC = 32
# GPU nodes are null devices, so that nothing in the lab can reach a real GPU of the host's.
_NULL = (1, 3)
_DEVICES = {
    "null": _NULL,
    "console": _NULL,
    "kmsg": _NULL,
    "zero": (1, 5),
    "full": (1, 7),
    "random": (1, 8),
    "urandom": (1, 9),
    "tty": (5, 0),
    "net/tun": (10, 200),
}


@dataclass(frozen=True)
class PciDevice:
    address: str
    pci_class: str
    vendor: str
    device: str
    driver: str
    drm: tuple[str, ...] = ()
    nodes: tuple[str, ...] = ()


_NIC = PciDevice("0000:00:1f.6", "0x020000", "0x8086", "0x15bc", "e1000e")
_BMC_DISPLAY = PciDevice("0000:03:00.0", "0x030000", "0x1a03", "0x2000", "ast", ("card0",))
_NVIDIA = PciDevice(
    nvidia.PCI_ADDRESS,
    "0x030200",
    "0x10de",
    "0x20b2",
    "nvidia",
    ("card0", "renderD128"),
    ("nvidia0", "nvidiactl", "nvidia-uvm"),
)
_CARDS = {"intel": (drm.INTEL_INTEGRATED, "0000:00:02.0", 0), "amd": (drm.RADEON, "0000:04:00.0", 1)}


def cards(spec: MachineSpec, sys_folder: Path) -> dict[str, drm.Card]:
    """The machine's Intel and AMD GPUs, by vendor."""
    return {vendor: drm.Card(sys_folder, *_CARDS[vendor]) for vendor in spec.gpu_vendors if vendor in _CARDS}


def _other_displays(spec: MachineSpec) -> list[PciDevice]:
    if not spec.gpu_vendors:
        return [_BMC_DISPLAY]
    return [_NVIDIA] if "nvidia" in spec.gpu_vendors else []


def nic_shim() -> Path:
    def build(folder: Path) -> None:
        run("gcc", "-shared", "-fPIC", "-O2", "-Wall", "-o", folder / "libnic.so", _SHIM_SOURCE)

    return cached("nic-shim", [_SHIM_SOURCE], build) / "libnic.so"


class Nic:
    """The card's memory, which stand_ins/nic.c reads and writes from inside the machine."""

    def __init__(self, root: Path) -> None:
        self._folder = root / "var/lib/nic"

    def reset(self, mac: str) -> None:
        self._folder.mkdir(exist_ok=True)
        (self._folder / "permanent-address").write_bytes(bytes.fromhex(mac.replace(":", "")))
        (self._folder / "wake-on-lan").write_bytes(bytes(4))

    @property
    def armed(self) -> bool:
        return bool(int.from_bytes((self._folder / "wake-on-lan").read_bytes(), sys.byteorder) & _WAKE_MAGIC)


def write_sysfs(spec: MachineSpec, root: Path) -> None:
    for mount_point in ("devices/system", "kernel", "fs/cgroup", "block", "class/drm"):
        (root / mount_point).mkdir(parents=True)
    for device in _other_displays(spec):
        _add_pci_device(root, device)
    for gpu in cards(spec, root).values():
        gpu.plug()
    card = _add_pci_device(root, _NIC)
    link = {"address": spec.mac, "addr_assign_type": "0", "type": "1", "operstate": "up", "carrier": "1"}
    _add_to_class(root, card, "net", "eth0", {**link, "speed": "1000", "mtu": "1500"})
    virtual = root / "devices/virtual"
    loopback = {"address": "00:00:00:00:00:00", "type": "772", "operstate": "unknown", "mtu": "65536"}
    _add_to_class(root, virtual, "net", "lo", loopback)
    _add_to_class(root, virtual, "misc", "tun", {"dev": "10:200"})
    _add_to_class(root, virtual, "dmi", "id", {"product_uuid": spec.system_uuid, "sys_vendor": "Metalwake lab"})


def write_devices(spec: MachineSpec, root: Path) -> None:
    displays = _other_displays(spec)
    gpu_nodes = [name for device in displays for name in (*device.nodes, *(f"dri/{name}" for name in device.drm))]
    gpu_nodes += [f"dri/{name}" for gpu in cards(spec, root).values() for name in gpu.nodes]
    gpu_nodes += ["kfd"] if "amd" in spec.gpu_vendors else []
    for name, number in {**_DEVICES, **dict.fromkeys(gpu_nodes, _NULL)}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        os.mknod(root / name, stat.S_IFCHR, os.makedev(*number))
        (root / name).chmod(0o666)
    (root / "ptmx").symlink_to("pts/ptmx")


def _add_pci_device(root: Path, device: PciDevice) -> Path:
    folder = root / "devices/pci0000:00" / device.address
    _write_attributes(
        folder, {"class": device.pci_class, "vendor": device.vendor, "device": device.device, "numa_node": "-1"}
    )
    driver = root / "bus/pci/drivers" / device.driver
    _link(root / "bus/pci/devices" / device.address, folder)
    _link(driver / device.address, folder)
    _link(folder / "driver", driver)
    _link(folder / "subsystem", root / "bus/pci")
    for name in device.drm:
        _add_to_class(root, folder, "drm", name, {"dev": f"226:{name.removeprefix('card').removeprefix('renderD')}"})
    return folder


def _add_to_class(root: Path, parent: Path, kind: str, name: str, attributes: Mapping[str, str]) -> None:
    folder = parent / kind / name
    _write_attributes(folder, attributes)
    _link(root / "class" / kind / name, folder)
    if parent.name != "virtual":
        _link(folder / "device", parent)


def _write_attributes(folder: Path, attributes: Mapping[str, str]) -> None:
    for name, value in attributes.items():
        write(folder / name, f"{value}\n", 0o444)


def _link(link: Path, target: Path) -> None:
    """Relative, and ending in the target's name, as the kernel's links are."""
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(Path(os.path.relpath(target.parent, link.parent)) / target.name)
