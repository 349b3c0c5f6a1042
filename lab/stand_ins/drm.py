"""Stands in for the sysfs and /proc of a machine with Intel or AMD GPUs."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

GIB = 2**30
HWMON = "hwmon/hwmon3"


def aer(kind: str, count: int) -> str:
    """`kind` is COR, NONFATAL or FATAL."""
    return f"{'RxErr' if kind == 'COR' else 'DLP'} {count}\nTOTAL_ERR_{kind} {count}"


def ras(uncorrectable: int = 0, correctable: int = 0) -> str:
    return f"ue: {uncorrectable}\nce: {correctable}"


def _hwmon(**files: object) -> dict[str, object]:
    return {f"{HWMON}/{name}": value for name, value in files.items()}


_POWER = {"power/runtime_status": "active", "power/control": "on"}
_AER = {
    "aer_dev_correctable": aer("COR", 0),
    "aer_dev_nonfatal": aer("NONFATAL", 0),
    "aer_dev_fatal": aer("FATAL", 0),
}


@dataclass(frozen=True)
class Model:
    """The files are those of the PCI device's folder. `{card}` in a name is the folder of cardN."""

    driver: str
    vendor: str
    device: str
    files: Mapping[str, object] = field(default_factory=dict)


RADEON = Model(
    "amdgpu",
    "0x1002",
    "0x73bf",
    {
        **_POWER,
        **_AER,
        "gpu_busy_percent": 37,
        "mem_busy_percent": 12,
        "mem_info_vram_total": 16 * GIB,
        "mem_info_vram_used": 2 * GIB,
        "mem_info_gtt_total": 8 * GIB,
        "mem_info_gtt_used": GIB // 4,
        "ras/umc_err_count": ras(),
        "ras/gfx_err_count": ras(),
        **_hwmon(name="amdgpu", power1_average=95_000_000, power1_cap=255_000_000, fan1_input=1100),
        **_hwmon(temp1_label="edge", temp1_input=52000, temp1_crit=100000, temp1_emergency=105000),
        **_hwmon(temp2_label="junction", temp2_input=61000, temp2_crit=110000, temp2_emergency=115000),
        **_hwmon(temp3_label="mem", temp3_input=58000, temp3_crit=100000, temp3_emergency=105000),
        **_hwmon(freq1_input=2_100_000_000, freq2_input=1_000_000_000),
    },
)
INTEL_INTEGRATED = Model(
    "i915",
    "0x8086",
    "0x4680",
    {
        **_POWER,
        "{card}/gt_act_freq_mhz": 1450,
        "{card}/power/rc6_residency_ms": 90_000,
        **{f"{{card}}/engine/{name}/name": name for name in ("rcs0", "bcs0", "vcs0", "vcs1", "vecs0")},
    },
)
ARC_I915 = Model(
    "i915",
    "0x8086",
    "0x56a5",
    {
        **INTEL_INTEGRATED.files,
        **_AER,
        **_hwmon(name="i915", temp1_input=48000, energy1_input=5_000_000_000, power1_max=55_000_000),
    },
)
ARC_XE = Model(
    "xe",
    "0x8086",
    "0xe20b",
    {
        **_POWER,
        **_AER,
        "tile0/gt0/freq0/act_freq": 2400,
        "tile0/gt0/gtidle/idle_residency_ms": 70_000,
        **{f"tile0/{name}/timeslice_duration_us": 1000 for name in ("gt0/engines/rcs", "gt1/engines/vcs")},
        **_hwmon(name="xe", energy1_input=9_000_000_000, energy2_input=6_000_000_000, power1_max=190_000_000),
        **_hwmon(temp2_label="pkg", temp2_input=55000, temp2_crit=100000),
        **_hwmon(temp3_label="vram", temp3_input=60000, temp3_crit=105000),
    },
)


def full_fdinfo(model: Model, seconds: int) -> list[str]:
    """As many lines as a recent kernel gives, for a transcoder that has kept the video engines 1% busy."""
    regions, engines = {
        "i915": (("system0", "local0", "stolen-local0"), ("video", "video-enhance", "render", "copy", "compute")),
        "xe": (("system", "gtt", "vram0", "stolen"), ("vcs", "vecs", "rcs", "bcs", "ccs")),
        "amdgpu": (("cpu", "gtt", "vram"), ("dec", "enc")),
    }[model.driver]
    kinds = ("total", "shared", "active", "resident", "purgeable")
    lines = [f"{kind}-{region}: 20480 KiB" for region in regions for kind in kinds]
    for place, engine in enumerate(engines):
        busy = seconds * 10**7 if place < 2 else 0
        in_cycles = [f"cycles-{engine}: {busy}", f"total-cycles-{engine}: {seconds * 10**9}"]
        lines += in_cycles if model.driver == "xe" else [f"engine-{engine}: {busy} ns"]
    return lines


def _write(path: Path, value: object) -> None:
    """In one step, since the kernel never shows half a value."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}")
    draft.write_text(f"{value}\n")
    draft.chmod(0o444)
    draft.replace(path)


def _link(link: Path, target: Path) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    # In one step, or a running daemon could miss a card that is only being put back as it was.
    draft = link.with_name(f".{link.name}")
    draft.symlink_to(Path(os.path.relpath(target.parent, link.parent)) / target.name)
    draft.replace(link)


@dataclass(frozen=True)
class Card:
    """One GPU below `sys`, the folder that stands for /sys. It keeps no state but the files."""

    sys: Path
    model: Model
    address: str = "0000:03:00.0"
    number: int = 0

    @property
    def folder(self) -> Path:
        return self.sys / "devices/pci0000:00" / self.address

    @property
    def nodes(self) -> tuple[str, str]:
        return f"card{self.number}", f"renderD{128 + self.number}"

    def plug(self) -> Card:
        model, driver = self.model, self.sys / "bus/pci/drivers" / self.model.driver
        self.set({"class": "0x030000", "vendor": model.vendor, "device": model.device, "numa_node": -1, **model.files})
        for node in self.nodes:
            self.set({f"drm/{node}/dev": f"226:{node.removeprefix('card').removeprefix('renderD')}"})
            _link(self.folder / "drm" / node / "device", self.folder)
        _link(self.folder / "driver", driver)
        _link(self.folder / "subsystem", self.sys / "bus/pci")
        for link, target in self._links().items():
            _link(link, target)
        if model.driver == "amdgpu":
            self._add_kfd_node()
        return self

    def unplug(self) -> None:
        for link in self._links():
            link.unlink()
        shutil.rmtree(self.folder)

    def set(self, files: Mapping[str, object]) -> None:
        for name, value in files.items():
            _write(self.folder / name.format(card=f"drm/{self.nodes[0]}"), value)

    def set_hwmon(self, **files: object) -> None:
        self.set(_hwmon(**files))

    def suspend(self, suspended: bool = True) -> None:
        self.set({"power/control": "auto", "power/runtime_status": "suspended" if suspended else "active"})

    def compute(self, pid: int, vram: int, compute_units: int = 0) -> None:
        """A ROCm process."""
        folder = self.sys / "class/kfd/kfd/proc" / str(pid)
        _write(folder / f"vram_{self._kfd_id}", vram)
        _write(folder / f"stats_{self._kfd_id}/cu_occupancy", compute_units)

    def end_compute(self, pid: int) -> None:
        shutil.rmtree(self.sys / "class/kfd/kfd/proc" / str(pid))

    def fdinfo(self, client: int, *lines: str) -> str:
        """`lines` are as in `engine-video: 5 ns`."""
        own = (f"driver: {self.model.driver}", f"client-id: {client}", f"pdev: {self.address}", *lines)
        return "pos:\t0\nflags:\t02100002\nmnt_id:\t26\n" + "\n".join(f"drm-{one}".replace(": ", ":\t") for one in own)

    @property
    def _kfd_id(self) -> int:
        return 40000 + self.number

    def _add_kfd_node(self) -> None:
        domain, bus, slot = (int(part, 16) for part in self.address.partition(".")[0].split(":"))
        node = self.sys / f"class/kfd/kfd/topology/nodes/{self.number + 1}"
        _write(node / "gpu_id", self._kfd_id)
        properties = {"location_id": bus << 8 | slot << 3, "domain": domain, "drm_render_minor": 128 + self.number}
        _write(node / "properties", "\n".join(f"{name} {value}" for name, value in properties.items()))

    def _links(self) -> dict[Path, Path]:
        return {
            self.sys / "bus/pci/devices" / self.address: self.folder,
            self.sys / "bus/pci/drivers" / self.model.driver / self.address: self.folder,
            **{self.sys / "class/drm" / node: self.folder / "drm" / node for node in self.nodes},
        }


@dataclass(frozen=True)
class Process:
    """One process below `proc`, the folder that stands for /proc."""

    proc: Path
    pid: int

    @property
    def folder(self) -> Path:
        return self.proc / str(self.pid)

    def start(self, command: str = "ffmpeg", container_id: str = "", descriptors: int = 3) -> Process:
        _write(self.folder / "comm", command)
        _write(self.folder / "status", f"Name:\t{command}\nUid:\t0\t0\t0\t0")
        scope = f"kubepods.slice/cri-containerd-{container_id}.scope" if container_id else "user.slice"
        _write(self.folder / "cgroup", f"0::/{scope}")
        for descriptor in range(descriptors):
            self._open(descriptor, "/dev/null", "pos:\t0\nflags:\t02\nmnt_id:\t26")
        return self

    def use(self, card: Card, client: int, *lines: str, descriptor: int = 100) -> None:
        self._open(descriptor, f"/dev/dri/{card.nodes[1]}", card.fdinfo(client, *lines))

    def end(self) -> None:
        shutil.rmtree(self.folder)

    def _open(self, descriptor: int, target: str, info: str) -> None:
        _write(self.folder / f"fdinfo/{descriptor}", info)
        link = self.folder / f"fd/{descriptor}"
        link.parent.mkdir(exist_ok=True)
        if not link.is_symlink():
            link.symlink_to(target)


class Host:
    """A folder for the exporter's --root."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.cards: list[Card] = []
        for name in ("sys", "proc"):
            (root / name).mkdir(parents=True)
        self.start(1, command="init")

    def plug(self, model: Model) -> Card:
        number = len(self.cards)
        self.cards.append(Card(self.root / "sys", model, f"0000:{0x41 + number:02x}:00.0", number).plug())
        return self.cards[-1]

    def start(self, pid: int, pod: str = "", command: str = "ffmpeg", descriptors: int = 3) -> Process:
        """With a `pod`, it runs in that pod's container `main`, in the namespace `team`."""
        container_id = hashlib.sha256(pod.encode()).hexdigest() if pod else ""
        if pod:
            _link(
                self.root / f"var/log/containers/{pod}_team_main-{container_id}.log", self.root / "var/log/pods/0.log"
            )
        return Process(self.root / "proc", pid).start(command, container_id, descriptors)
