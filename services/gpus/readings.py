"""What a back end reports, whatever the vendor. `None` always means "could not be read", never zero."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntFlag, StrEnum

from ...plugins.module_utils.driver_faults import MISMATCH

VERSION_MISMATCH = f"{MISMATCH}: the NVIDIA driver was upgraded but not reloaded. Reboot the machine."


class DriverState(StrEnum):
    OK = "ok"
    STARTING = "starting"  # The first collection has not ended yet.
    PAUSED = "paused"
    ABSENT = "absent"  # Not loaded, or upgraded without a reload.
    NO_ACCESS = "no_access"  # Our container lacks the library or the devices. That says nothing about the GPU.
    FAILED = "failed"
    HUNG = "hung"
    CRASHED = "crashed"


class GpuState(StrEnum):
    OK = "ok"
    LOST = "lost"
    RESET_REQUIRED = "reset_required"
    UNREADABLE = "unreadable"  # Listed, but it answers with errors alone.
    NO_ACCESS = "no_access"
    MISSING = "missing"  # Seen earlier, no longer listed.
    STUCK = "stuck"  # Reading it hung or crashed, so it is left alone for a while.


class ClockEvent(IntFlag):
    """Why the clocks are held down, with NVML's bit values."""

    IDLE = 0x1
    APPLICATION_CLOCKS = 0x2
    POWER_CAP = 0x4
    HARDWARE_SLOWDOWN = 0x8
    SYNC_BOOST = 0x10
    SOFTWARE_THERMAL = 0x20
    HARDWARE_THERMAL = 0x40
    POWER_BRAKE = 0x80
    DISPLAY_CLOCK = 0x100


@dataclass(frozen=True, slots=True)
class GpuIdentity:
    """A field is empty when the GPU failed before it could ever be asked."""

    index: int
    uuid: str = ""  # Only NVIDIA's have one.
    name: str = ""
    pci_address: str = ""  # As sysfs spells it: 0000:03:00.0
    vendor: str = "nvidia"  # As in the node labels.
    driver: str = "nvidia"  # The kernel driver.


@dataclass(frozen=True, slots=True)
class GpuMemory:
    total: int
    used: int
    free: int
    reserved: int | None = None  # Where this is unknown, `used` includes it.


@dataclass(frozen=True, slots=True)
class MemoryRegion:
    name: str  # `vram`, or `system` for the machine's RAM.
    used: int | None
    total: int | None = None


@dataclass(frozen=True, slots=True)
class Engine:
    """A kind of work, such as `render` or `video`. Both figures are means over the card's engines of that kind."""

    utilization: float | None
    busy_seconds: float | None = None


@dataclass(frozen=True, slots=True)
class GpuProcess:
    pid: int
    memory_bytes: int | None  # On the card.
    system_memory_bytes: int | None = None
    engines: Mapping[str, Engine] = field(default_factory=dict)
    compute_units: int | None = None


@dataclass(frozen=True, slots=True)
class Temperature:
    sensor: str  # `gpu`, `hotspot`, `memory`, or the driver's own name.
    celsius: float
    limit: float | None = None


@dataclass(frozen=True, slots=True)
class PcieErrors:
    """The kernel's AER counts since it found the device."""

    correctable: int | None
    nonfatal: int | None
    fatal: int | None


@dataclass(frozen=True, slots=True)
class RemappedRows:
    correctable: int
    uncorrectable: int
    pending: bool
    failed: bool


@dataclass(frozen=True, slots=True)
class RetiredPages:
    single_bit: int
    double_bit: int
    pending: bool


@dataclass(frozen=True, slots=True)
class NvLink:
    index: int
    up: bool
    replay_errors: int | None = None
    recovery_errors: int | None = None
    crc_errors: int | None = None


@dataclass(frozen=True, slots=True)
class MigDevice:
    uuid: str
    profile: str  # 1g.10gb
    gpu_instance: int | None
    compute_instance: int | None
    memory: GpuMemory | None


@dataclass(frozen=True, slots=True)
class Gpu:
    """Temperatures are in degrees Celsius, utilization and fan speed in percent, memory in bytes."""

    identity: GpuIdentity
    state: GpuState = GpuState.OK
    temperature: float | None = None
    temperature_limit: float | None = None
    memory_temperature: float | None = None
    memory_temperature_limit: float | None = None
    utilization: float | None = None
    memory_utilization: int | None = None
    encoder_utilization: int | None = None
    decoder_utilization: int | None = None
    memory: GpuMemory | None = None
    power_watts: float | None = None
    power_limit_watts: float | None = None
    energy_joules: float | None = None
    graphics_clock_mhz: int | None = None
    sm_clock_mhz: int | None = None
    memory_clock_mhz: int | None = None
    fan_speed: int | None = None
    clock_events: ClockEvent | None = None
    ecc_corrected: int | None = None  # Since the driver was loaded or the GPU reset.
    ecc_uncorrected: int | None = None
    ecc_corrected_lifetime: int | None = None
    ecc_uncorrected_lifetime: int | None = None
    remapped_rows: RemappedRows | None = None
    retired_pages: RetiredPages | None = None
    sram_threshold_exceeded: bool | None = None
    recovery_action: int | None = None  # 0 is none.
    persistent: bool | None = None  # If not, the counters also start again whenever the GPU's last client leaves.
    inforom_corrupt: bool | None = None
    pcie_replays: int | None = None
    pcie_generation: int | None = None
    pcie_width: int | None = None
    nvlinks: tuple[NvLink, ...] = ()
    mig_enabled: bool | None = None
    mig_devices: tuple[MigDevice, ...] = ()
    processes: tuple[GpuProcess, ...] | None = None
    suspended: bool | None = None  # Runtime-suspended. It is then idle, and its sensors are not read.
    other_temperatures: tuple[Temperature, ...] = ()  # Besides `temperature` and `memory_temperature`.
    engines: Mapping[str, Engine] = field(default_factory=dict)
    memory_regions: tuple[MemoryRegion, ...] = ()  # What `memory` does not cover.
    idle_seconds: float | None = None
    fan_rpm: int | None = None
    pcie_errors: PcieErrors | None = None
    aliases: tuple[str, ...] = ()  # Other names by which a device plugin may know it, such as card1.


@dataclass(frozen=True, slots=True)
class Snapshot:
    """One collection. Unless the driver is OK, `detail` says why and `gpus` is empty."""

    driver: DriverState
    detail: str = ""
    gpus: tuple[Gpu, ...] = ()
    driver_version: str = ""
    duration: float = 0.0
    taken_at: float = field(default_factory=time.monotonic)


@dataclass(frozen=True, slots=True)
class XidEvent:
    gpu: GpuIdentity
    code: int
    seen_at: float = field(default_factory=time.time)


def sysfs_address(bus_id: str) -> str:
    """NVIDIA's tools print the PCI domain with eight digits, the kernel with four."""
    domain, rest = bus_id.lower().split(":", 1)
    return f"{int(domain, 16):04x}:{rest}"
