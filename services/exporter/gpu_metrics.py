"""The series that GPUs of every vendor have."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

from ..gpus.readings import Engine, Gpu, GpuIdentity, GpuProcess, GpuState, MemoryRegion, Temperature
from .allocations import Allocation
from .exposition import Exposition, Family, labels
from .processes import Container, Host, User


def family(name: str, meaning: str) -> Family:
    return Family(f"metalwake_gpu_{name}", meaning)


# By the field of Gpu that holds the value.
_PLAIN = {
    "suspended": family("suspended", "Whether the kernel has put the GPU to sleep. Its sensors are then not read."),
    "utilization": family("utilization_percent", "Share of time in which the GPU worked."),
    "memory_utilization": family("memory_utilization_percent", "Share of time in which the memory bus was busy."),
    "idle_seconds": family("idle_seconds_total", "Time that the GPU has spent in its idle state."),
    "power_watts": family("power_watts", "Power that the card draws."),
    "power_limit_watts": family("power_limit_watts", "Power limit in force."),
    "energy_joules": family("energy_joules_total", "Energy used since the driver was loaded."),
    "fan_speed": family("fan_speed_percent", "Intended fan speed, as a share of the highest."),
    "fan_rpm": family("fan_speed_rpm", "Speed of the fastest fan, in turns a minute."),
}
_UP = family("up", "Whether the GPU is there, answers and needs no reset.")
_INFO = family("info", "The GPU's driver and state. Always 1.")
_ENGINE = family("engine_utilization_percent", "Share of time in which the engines of one kind worked.")
_ENGINE_TIME = family("engine_busy_seconds_total", "Time that the engines of one kind have worked, as a mean of them.")
_MEMORY_USED = family("memory_used_bytes", "Memory in use, on the card (vram) or in the machine's RAM (system).")
_MEMORY_TOTAL = family("memory_total_bytes", "Memory that the GPU can use.")
_TEMPERATURE = family("temperature_celsius", "Temperature at one sensor.")
_TEMPERATURE_LIMIT = family("temperature_limit_celsius", "Highest temperature for normal operation at that sensor.")
_CLOCK = family("clock_hertz", "Current frequency of a clock.")
_ECC = family("ecc_errors_total", "Errors that ECC has found since the driver was loaded.")
_PCIE = family("pcie_errors_total", "PCIe errors that the card has reported.")
_PROCESSES = family("processes", "Processes that have the GPU open.")
_PROCESS_MEMORY = family("process_memory_bytes", "GPU memory that a process holds.")
_PROCESS_ENGINE = family("process_engine_utilization_percent", "Share of time in which engines worked for a process.")
_PROCESS_TIME = family("process_engine_busy_seconds_total", "Time that engines have worked for a process.")
_PROCESS_UNITS = family("process_compute_units", "Compute units that a process occupies now.")
_POD_MEMORY = family("pod_memory_bytes", "GPU memory that a container's processes hold.")
_POD_ENGINE = family("pod_engine_utilization_percent", "Share of time in which engines worked for a container.")
_ALLOCATION = family("allocation", "A container that holds the GPU, or a share of it. Always 1.")


@lru_cache(maxsize=256)
def _gpu_labels(gpu: GpuIdentity) -> str:
    # A GPU that was lost before we started cannot tell its address.
    return labels(vendor=gpu.vendor, pci_address=gpu.pci_address or f"#{gpu.index}", gpu_name=gpu.name)


@lru_cache(maxsize=1024)
def _container_labels(container: Container) -> str:
    # Set even when empty: Prometheus would otherwise fill in the exporter's own pod.
    return labels(**container._asdict())


@lru_cache(maxsize=256)
def _label(name: str, value: str) -> str:
    return labels(**{name: value})


def add_gpu(page: Exposition, gpu: Gpu, driver_version: str) -> None:
    own, identity = _gpu_labels(gpu.identity), gpu.identity
    page.add(_UP, gpu.state is GpuState.OK, own)
    page.add(
        _INFO, 1, own, driver=identity.driver, driver_version=driver_version, gpu_uuid=identity.uuid, state=gpu.state
    )
    for field, plain in _PLAIN.items():
        page.add(plain, getattr(gpu, field), own)
    video = {"video_encode": Engine(gpu.encoder_utilization), "video_decode": Engine(gpu.decoder_utilization)}
    for name, engine in {**video, **gpu.engines}.items():
        page.add(_ENGINE, engine.utilization, own + _label("engine", name))
        page.add(_ENGINE_TIME, engine.busy_seconds, own + _label("engine", name))
    vram = [MemoryRegion("vram", gpu.memory.used, gpu.memory.total)] if gpu.memory else []
    for region in (*vram, *gpu.memory_regions):
        page.add(_MEMORY_USED, region.used, own, region=region.name)
        page.add(_MEMORY_TOTAL, region.total, own, region=region.name)
    for temperature in _temperatures(gpu):
        page.add(_TEMPERATURE, temperature.celsius, own, sensor=temperature.sensor)
        page.add(_TEMPERATURE_LIMIT, temperature.limit, own, sensor=temperature.sensor)
    for clock, megahertz in (("graphics", gpu.graphics_clock_mhz), ("memory", gpu.memory_clock_mhz)):
        page.add(_CLOCK, None if megahertz is None else megahertz * 1e6, own, clock=clock)
    page.add(_ECC, gpu.ecc_corrected, own, type="corrected")
    page.add(_ECC, gpu.ecc_uncorrected, own, type="uncorrected")
    for kind in ("correctable", "nonfatal", "fatal") if gpu.pcie_errors else ():
        page.add(_PCIE, getattr(gpu.pcie_errors, kind), own, type=kind)
    page.add(_PROCESSES, None if gpu.processes is None else len(gpu.processes), own)


def _temperatures(gpu: Gpu) -> Iterator[Temperature]:
    if gpu.temperature is not None:
        yield Temperature("gpu", gpu.temperature, gpu.temperature_limit)
    if gpu.memory_temperature is not None:
        yield Temperature("memory", gpu.memory_temperature, gpu.memory_temperature_limit)
    yield from gpu.other_temperatures


def _memory(process: GpuProcess) -> tuple[tuple[str, int | None], ...]:
    return (_label("region", "vram"), process.memory_bytes), (_label("region", "system"), process.system_memory_bytes)


def add_processes(page: Exposition, users: Sequence[User], host: Host) -> None:
    for gpu, process, container in users:
        own = _gpu_labels(gpu.identity) + host.labels(process.pid) + _container_labels(container)
        for region, size in _memory(process):
            page.add(_PROCESS_MEMORY, size, own + region)
        for name, engine in process.engines.items():
            page.add(_PROCESS_ENGINE, engine.utilization, own + _label("engine", name))
            page.add(_PROCESS_TIME, engine.busy_seconds, own + _label("engine", name))
        page.add(_PROCESS_UNITS, process.compute_units, own)


def add_pods(page: Exposition, users: Sequence[User]) -> None:
    """Unlike a process's series, these outlive each process and have no limit."""
    sums: defaultdict[tuple[Family, str], float] = defaultdict(float)
    for gpu, process, container in users:
        if container.pod:
            own = _gpu_labels(gpu.identity) + _container_labels(container)
            for region, size in _memory(process):
                if size is not None:
                    sums[_POD_MEMORY, own + region] += size
            for name, engine in process.engines.items():
                if engine.utilization is not None:
                    sums[_POD_ENGINE, own + _label("engine", name)] += engine.utilization
    for (summed, own), value in sums.items():
        page.add(summed, min(value, 100) if summed is _POD_ENGINE else value, own)


def add_allocations(page: Exposition, gpus: Sequence[Gpu], allocations: Sequence[Allocation]) -> None:
    named = {
        name: gpu.identity
        for gpu in gpus
        for name in (gpu.identity.uuid, gpu.identity.pci_address, *gpu.aliases, *(one.uuid for one in gpu.mig_devices))
    }
    for held in allocations:
        if held.device and (gpu := named.get(held.device)):
            holder = _container_labels(Container(held.namespace, held.pod, held.container))
            page.add(_ALLOCATION, 1, _gpu_labels(gpu) + holder, resource=held.resource)
