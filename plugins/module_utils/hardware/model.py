"""The shape of `metalwake_hardware`. The `hardware_facts` module documents each field."""

from __future__ import annotations

from typing import TypedDict

VENDOR_TITLES = {"nvidia": "NVIDIA", "intel": "Intel", "amd": "AMD"}
OTHER_VENDOR = "other"


class _RequiredGpuFields(TypedDict):
    vendor: str
    pci_address: str
    device_id: str
    driver: str | None
    usable: bool


class DiscoveredGpu(_RequiredGpuFields, total=False):
    platform_device: str
    vendor_id: str
    reason: str
    trouble: str
    integrated: bool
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


class ContainerRuntime(TypedDict):
    name: str | None
    distribution: str | None
    config: str | None
    answered: bool
    handlers: list[str]
    default_handler: str | None
    nvidia_handler: str | None
    nvidia_awaits_restart: bool


class Kubelet(TypedDict):
    root_dir: str | None
    runtime_socket: str | None


class _NodeSoftware(TypedDict, total=False):
    """Facts that 0.1.0 remembered lack these."""

    container_runtime: ContainerRuntime
    kubelet: Kubelet


class _LastingIds(TypedDict):
    hostname: str
    machine_id: str | None
    system_uuid: str | None


class HostIds(_LastingIds, total=False):
    boot_id: str | None


class Hardware(HostIds, _NodeSoftware):
    architecture: str
    cpu: Cpu
    memory: Memory
    gpus: list[DiscoveredGpu]
    nvidia_runtime: NvidiaRuntime
    tun: Tun
    nics: list[Nic]
