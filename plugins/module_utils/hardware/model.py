"""The shape of `metalwake_hardware`. The `hardware_facts` module documents each field."""

from __future__ import annotations

from typing import TypedDict


class _RequiredGpuFields(TypedDict):
    vendor: str
    pci_address: str
    device_id: str
    driver: str | None
    usable: bool


class DiscoveredGpu(_RequiredGpuFields, total=False):
    reason: str
    trouble: str
    numa_node: int
    model: str
    uuid: str
    memory_bytes: int
    driver_version: str


class Tun(TypedDict):
    usable: bool
    loaded: bool
    reason: str | None


class Address(TypedDict):
    address: str
    prefix: int
    broadcast: str


class WakeOnLanSupport(TypedDict):
    supported: bool | None
    enabled: bool | None


class Nic(TypedDict):
    name: str
    mac: str
    link_up: bool
    addresses: list[Address]
    wake_on_lan: WakeOnLanSupport


class Cpu(TypedDict):
    count: int
    model: str | None


class Memory(TypedDict):
    total_bytes: int


class NvidiaRuntime(TypedDict):
    installed: bool
    handler: bool


class _LastingIds(TypedDict):
    hostname: str
    machine_id: str | None
    system_uuid: str | None


class HostIds(_LastingIds, total=False):
    boot_id: str | None


class Hardware(HostIds):
    architecture: str
    cpu: Cpu
    memory: Memory
    gpus: list[DiscoveredGpu]
    nvidia_runtime: NvidiaRuntime
    tun: Tun
    nics: list[Nic]
