"""The lab's machines and addresses. Every range is one reserved for documentation."""

from __future__ import annotations

from dataclasses import dataclass
from ipaddress import IPv4Network
from typing import Literal
from uuid import NAMESPACE_DNS, uuid5

LAN = IPv4Network("192.0.2.0/24")
POD_NETWORK = IPv4Network("198.51.100.0/24")
SITE_ADDRESS = str(LAN[1])
BROADCAST = str(LAN.broadcast_address)
WHEEL_INDEX_PORT = 3141
LOGIN_USER = "lab"
# Busybox. With no command it sleeps, and so serves as the pods' sandbox too.
WORKLOAD_IMAGE = "lab.invalid/busybox:1"


@dataclass(frozen=True)
class MachineSpec:
    name: str
    number: int  # 1 to 8. Its addresses follow from this.
    gpu_vendors: tuple[Literal["nvidia", "intel", "amd"], ...] = ()
    may_sleep: bool = True

    @property
    def address(self) -> str:
        return str(LAN[10 + self.number])

    @property
    def mac(self) -> str:
        return f"00:00:5e:00:53:{10 + self.number:02x}"

    @property
    def pod_network(self) -> IPv4Network:
        return list(POD_NETWORK.subnets(new_prefix=27))[self.number - 1]

    @property
    def machine_id(self) -> str:
        return uuid5(NAMESPACE_DNS, f"disk.{self.name}.invalid").hex

    @property
    def system_uuid(self) -> str:
        return str(uuid5(NAMESPACE_DNS, f"board.{self.name}.invalid"))


MACHINES = (
    MachineSpec("base1", 1, may_sleep=False),
    MachineSpec("gpu1", 2, ("nvidia",)),
    MachineSpec("gpu2", 3, ("nvidia",)),
    MachineSpec("intel1", 4, ("intel", "amd")),
)
SLEEPERS = [spec.name for spec in MACHINES if spec.may_sleep]
