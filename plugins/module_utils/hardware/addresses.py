"""Every IPv4 address of every interface, from the C library. The standard library has no call for it."""

from __future__ import annotations

import ctypes
import ipaddress
import socket
from collections import defaultdict

from .model import Address


class _SocketAddress(ctypes.Structure):
    _fields_ = (("family", ctypes.c_ushort), ("port", ctypes.c_ushort), ("address", ctypes.c_ubyte * 4))


class _InterfaceAddress(ctypes.Structure):
    _fields_ = (
        ("next", ctypes.c_void_p),
        ("name", ctypes.c_char_p),
        ("flags", ctypes.c_uint),
        ("address", ctypes.POINTER(_SocketAddress)),
        ("netmask", ctypes.POINTER(_SocketAddress)),
    )


def ipv4_addresses() -> dict[str, list[Address]]:
    libc = ctypes.CDLL(None, use_errno=True)
    first = ctypes.c_void_p()
    if libc.getifaddrs(ctypes.byref(first)):
        raise OSError(ctypes.get_errno(), "getifaddrs failed")
    found: dict[str, list[Address]] = defaultdict(list)
    position = first.value
    while position:
        entry = _InterfaceAddress.from_address(position)
        position = entry.next
        if not entry.address or entry.address.contents.family != socket.AF_INET:
            continue
        address, netmask = (socket.inet_ntoa(bytes(part.contents.address)) for part in (entry.address, entry.netmask))
        network = ipaddress.IPv4Network(f"{address}/{netmask}", strict=False)
        # A /32 is a floating address, such as a load balancer's: it has no broadcast and moves between machines.
        if network.prefixlen < 32:
            interface = entry.name.decode().partition(":")[0]
            found[interface].append(
                {"address": address, "prefix": network.prefixlen, "broadcast": str(network.broadcast_address)}
            )
    libc.freeifaddrs(first)
    return found


def has_broadcast(address: Address) -> bool:
    """A /31 or /32, such as a virtual address that wanders between nodes, has none."""
    return address["prefix"] < 31
