"""The series of one NVIDIA GPU. The first families keep the names of nvidia-gpu-list-exporter's chart."""

from __future__ import annotations

from functools import lru_cache

from ..gpus.readings import ClockEvent, Gpu, GpuIdentity, GpuMemory, GpuState
from .exposition import Exposition, Family, labels


def _family(name: str, meaning: str) -> Family:
    return Family(f"nvidia_gpu_{name}", meaning)


# By the field of Gpu that holds the value.
_PLAIN = {
    "temperature": _family("temperature_celsius", "Temperature of the GPU."),
    "utilization": _family("utilization_percent", "Share of time in which a kernel ran."),
    "memory_utilization": _family("memory_utilization_percent", "Share of time in which the memory bus was busy."),
    "temperature_limit": _family("temperature_limit_celsius", "Highest temperature for normal operation."),
    "memory_temperature": _family("memory_temperature_celsius", "Temperature of the GPU's memory."),
    "encoder_utilization": _family("encoder_utilization_percent", "Share of time in which the video encoder worked."),
    "decoder_utilization": _family("decoder_utilization_percent", "Share of time in which the video decoder worked."),
    "power_watts": _family("power_watts", "Power that the card draws."),
    "power_limit_watts": _family("power_limit_watts", "Power limit in force."),
    "energy_joules": _family("energy_joules_total", "Energy used since the driver was loaded."),
    "fan_speed": _family("fan_speed_percent", "Intended fan speed, as a share of the highest."),
    "pcie_replays": _family("pcie_replays_total", "PCIe packets that had to be sent again."),
    "pcie_generation": _family("pcie_link_generation", "PCIe generation in use. It drops while the GPU idles."),
    "pcie_width": _family("pcie_link_lanes", "PCIe lanes in use."),
    "recovery_action": _family("recovery_action", "What the driver asks for: 0 nothing, 1 a reset, 2 a reboot."),
    "mig_enabled": _family("mig_enabled", "Whether the GPU is in MIG mode."),
}
_MEMORY_PARTS = {
    "total": "Size of the memory",
    "used": "Memory allocated",
    "free": "Memory not allocated",
    "reserved": "Memory that the driver keeps for itself",
}
_MEMORY = {part: _family(f"memory_{part}_bytes", f"{text}.") for part, text in _MEMORY_PARTS.items()}
_MIG_MEMORY = {
    part: _family(f"mig_memory_{part}_bytes", f"{text}, of one MIG device.") for part, text in _MEMORY_PARTS.items()
}
_LATER_MEMORY = {
    part: _family(f"{part}_memory_bytes", f"The same as {_MEMORY[part].name}.") for part in ("total", "used", "free")
}
_PROCESS_COUNT = _family("process_count", "Processes that use the GPU.")
_UP = _family("up", "Whether the GPU answers and needs no reset.")
_INFO = _family("info", "Where the GPU sits, its driver and its state. Always 1.")
_CLOCK = _family("clock_hertz", "Current frequency of a clock.")
_THROTTLED = _family("throttle_reason_active", "Whether this reason is holding the clocks down.")
_ECC = _family("ecc_errors_total", "Memory errors since the driver was loaded or the GPU was reset.")
_ECC_LIFETIME = _family("ecc_lifetime_errors_total", "Memory errors in the card's life.")
_ROWS = _family("remapped_rows_total", "Memory rows replaced by spare ones.")
_ROWS_PENDING = _family("row_remap_pending", "Whether a row remapping waits for a reset.")
_ROWS_FAILED = _family("row_remap_failed", "Whether a row remapping has ever failed.")
_PAGES = _family("retired_pages_total", "Memory pages taken out of use.")
_PAGES_PENDING = _family("page_retirement_pending", "Whether a page's retirement waits for a reset.")
_NVLINKS = _family("nvlinks_up", "NVLinks that are up.")
_MIG_INFO = _family("mig_info", "One MIG device. Always 1.")


@lru_cache(maxsize=256)
def gpu_labels(gpu: GpuIdentity) -> str:
    return labels(gpu_id=str(gpu.index), gpu_uuid=gpu.uuid, gpu_name=gpu.name)


def add_gpu(page: Exposition, gpu: Gpu, driver_version: str, *, later_names: bool) -> None:
    own = gpu_labels(gpu.identity)
    page.add(_UP, gpu.state is GpuState.OK, own)
    page.add(_INFO, 1, own, pci_address=gpu.identity.pci_address, driver_version=driver_version, state=gpu.state)
    for field, family in _PLAIN.items():
        page.add(family, getattr(gpu, field), own)
    _add_memory(page, _MEMORY, gpu.memory, own)
    if later_names:
        _add_memory(page, _LATER_MEMORY, gpu.memory, own)
    if gpu.processes is not None:
        page.add(_PROCESS_COUNT, len(gpu.processes), own)
    if gpu.nvlinks:
        page.add(_NVLINKS, sum(link.up for link in gpu.nvlinks), own)
    _add_clocks(page, gpu, own)
    _add_memory_faults(page, gpu, own)
    _add_mig_devices(page, gpu, own)


def _add_memory(page: Exposition, families: dict[str, Family], memory: GpuMemory | None, own: str) -> None:
    if memory:
        for part, family in families.items():
            page.add(family, getattr(memory, part), own)


def _add_clocks(page: Exposition, gpu: Gpu, own: str) -> None:
    clocks = {"graphics": gpu.graphics_clock_mhz, "sm": gpu.sm_clock_mhz, "memory": gpu.memory_clock_mhz}
    for clock, megahertz in clocks.items():
        if megahertz is not None:
            page.add(_CLOCK, megahertz * 1e6, own, clock=clock)
    if gpu.clock_events is not None:
        for name, reason in ClockEvent.__members__.items():
            page.add(_THROTTLED, reason in gpu.clock_events, own, reason=name.lower())


def _add_memory_faults(page: Exposition, gpu: Gpu, own: str) -> None:
    page.add(_ECC, gpu.ecc_corrected, own, type="corrected")
    page.add(_ECC, gpu.ecc_uncorrected, own, type="uncorrected")
    page.add(_ECC_LIFETIME, gpu.ecc_corrected_lifetime, own, type="corrected")
    page.add(_ECC_LIFETIME, gpu.ecc_uncorrected_lifetime, own, type="uncorrected")
    if rows := gpu.remapped_rows:
        page.add(_ROWS, rows.correctable, own, cause="correctable")
        page.add(_ROWS, rows.uncorrectable, own, cause="uncorrectable")
        page.add(_ROWS_PENDING, rows.pending, own)
        page.add(_ROWS_FAILED, rows.failed, own)
    if pages := gpu.retired_pages:
        page.add(_PAGES, pages.single_bit, own, cause="single_bit")
        page.add(_PAGES, pages.double_bit, own, cause="double_bit")
        page.add(_PAGES_PENDING, pages.pending, own)


def _add_mig_devices(page: Exposition, gpu: Gpu, own: str) -> None:
    for device in gpu.mig_devices:
        sliced = own + labels(mig_uuid=device.uuid, mig_profile=device.profile)
        ids = {"gpu_instance": device.gpu_instance, "compute_instance": device.compute_instance}
        page.add(_MIG_INFO, 1, sliced, **{name: str(number) for name, number in ids.items() if number is not None})
        _add_memory(page, _MIG_MEMORY, device.memory, sliced)
