"""What a host can tell and do on its own network segment.

`wake` sends this file to a peer as it is, so it imports only the standard library.
"""

from __future__ import annotations

import errno
import socket

LIMITED_BROADCAST = "255.255.255.255"


def source_towards(address: str) -> str | None:
    """This host's address on the segment of `address`, or None when a router lies between. Sends nothing."""
    try:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_DONTROUTE, 1)
            probe.connect((address, 9))
            return str(probe.getsockname()[0])
    except OSError:
        return None


def relay(packets: list[tuple[bytes, str, int, str, str]]) -> None:
    """Send each (packet, broadcast, port, source, segment), or where this host is on some of the segments, those."""
    routed = [(*packet[:3], packet[3] or source_towards(packet[4]) or "") for packet in packets]
    for payload, broadcast, port, source in [packet for packet in routed if packet[3]] or routed:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
            sender.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
            sender.bind((source, 0))
            sender.sendto(payload, (broadcast, port))


def accepts_connections(host: str, port: int, timeout: float = 1) -> bool:
    try:
        socket.create_connection((host, port), timeout).close()
    except OSError:
        return False
    return True


def shows_life(host: str, port: int, timeout: float = 2) -> bool | None:
    """True when the machine answers at all, False on silence, None when the question could not leave this host."""
    try:
        socket.create_connection((host, port), timeout).close()
    except ConnectionError:
        # sshd stops long before the power goes, and until then the kernel refuses connections.
        return True
    except socket.timeout:
        return False
    except OSError as error:
        return False if error.errno in (errno.EHOSTUNREACH, errno.EHOSTDOWN) else None
    return True
