"""Physical Ethernet ports: the only interfaces that can wake a machine."""

from __future__ import annotations

import errno
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from . import ethtool
from .addresses import ipv4_addresses
from .model import Address, Nic, WakeOnLanSupport
from .sysfs import is_live, read

_ETHERNET = "1"
_OVS_DATAPATH = "ovs-system"


def find_nics(root: Path = Path("/"), addresses: Mapping[str, list[Address]] | None = None) -> list[Nic]:
    live = is_live(root)
    if addresses is None:
        addresses = ipv4_addresses() if live else {}
    return [
        {
            "name": port.name,
            "mac": _permanent_mac(port, live),
            "link_up": read(port / "operstate") in ("up", "unknown"),
            "addresses": [address for name in _carried_by(port) for address in addresses.get(name, [])],
            "wake_on_lan": _wake_on_lan(port.name) if live else {"supported": None, "enabled": None},
        }
        for port in sorted(root.glob("sys/class/net/*"))
        if _is_physical(port)
    ]


def _is_physical(interface: Path) -> bool:
    radio_or_virtual_function = any((interface / name).exists() for name in ("wireless", "phy80211", "device/physfn"))
    return (interface / "device").exists() and read(interface / "type") == _ETHERNET and not radio_or_virtual_function


def _carried_by(port: Path) -> list[str]:
    """The interfaces whose addresses are on the port's cable."""
    names = list(_stacked_on(port))
    if _OVS_DATAPATH in names:
        # The kernel does not know which Open vSwitch bridge has the port, but a bridge takes its port's MAC.
        for interface in sorted(port.parent.iterdir()):
            if read(interface / "address") == read(port / "address"):
                names += _stacked_on(interface)
    return list(dict.fromkeys(names))


def _stacked_on(interface: Path) -> Iterator[str]:
    """The interface and the bonds, teams, bridges, VLANs and macvlans above it."""
    yield interface.name
    for link in sorted(interface.glob("upper_*")):
        yield from _stacked_on(interface.with_name(link.name.removeprefix("upper_")))


def _permanent_mac(port: Path, live: bool) -> str:
    if live:
        with suppress(OSError):
            if mac := ethtool.read_permanent_mac(port.name):
                return mac
    # A bond's member shows the bond's address as its own.
    return read(port / "bonding_slave/perm_hwaddr") or read(port / "address")


def _wake_on_lan(name: str) -> WakeOnLanSupport:
    try:
        supported, enabled = ethtool.read_wake_on_lan(name)
    except OSError as error:
        known = False if error.errno == errno.EOPNOTSUPP else None
        return {"supported": known, "enabled": known}
    return {"supported": bool(supported & ethtool.MAGIC), "enabled": bool(enabled & ethtool.MAGIC)}
