"""The kernel's ethtool calls, so that nodes need no `ethtool` program. Each raises OSError as the kernel does."""

from __future__ import annotations

import array
import fcntl
import socket
import struct

MAGIC = 0x20
SECURE_ON = 0x40

_SIOCETHTOOL = 0x8946
_GET_WOL, _SET_WOL, _GET_PERMANENT_ADDRESS = 0x5, 0x6, 0x20
_WOL = struct.Struct("III6s2x")
_ADDRESS_HEADER = struct.Struct("II")
_ADDRESS_ROOM = 32
_IFREQ_SIZE = 40


def _call(interface: str, request: bytes) -> bytes:
    buffer = array.array("B", request)
    ifreq = struct.pack("16sP", interface.encode(), buffer.buffer_info()[0]).ljust(_IFREQ_SIZE, b"\0")
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as any_socket:
        fcntl.ioctl(any_socket, _SIOCETHTOOL, ifreq)
    return buffer.tobytes()


def read_wake_on_lan(interface: str) -> tuple[int, int]:
    """The supported and the enabled modes, as bits. Needs CAP_NET_ADMIN."""
    supported, enabled = _WOL.unpack(_call(interface, _WOL.pack(_GET_WOL, 0, 0, b"")))[1:3]
    return supported, enabled


def set_wake_on_lan(interface: str, modes: int, password: bytes | None = None) -> None:
    """Enable exactly `modes`. The SecureOn password stays as it is unless one is given."""
    if password is None:
        password = _WOL.unpack(_call(interface, _WOL.pack(_GET_WOL, 0, 0, b"")))[3]
    _call(interface, _WOL.pack(_SET_WOL, 0, modes, password))


def read_permanent_mac(interface: str) -> str | None:
    answer = _call(interface, _ADDRESS_HEADER.pack(_GET_PERMANENT_ADDRESS, _ADDRESS_ROOM) + bytes(_ADDRESS_ROOM))
    address = answer[_ADDRESS_HEADER.size :][: _ADDRESS_HEADER.unpack_from(answer)[1]]
    return address.hex(":") if any(address) else None
