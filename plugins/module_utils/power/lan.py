"""What a host can tell and do on its own network segment.

`wake` sends this file to a peer as it is, so it imports only the standard library.
"""

from __future__ import annotations

import errno
import ipaddress
import socket
from functools import partial
from pathlib import Path

LIMITED_BROADCAST = "255.255.255.255"
# IPv6 has no broadcast. This group is every machine on the segment.
ALL_NODES = "ff02::1"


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


def _ipv6_addresses() -> list[tuple[ipaddress.IPv6Interface, int]]:
    """This host's routable addresses, each with its interface's index.

    The host's ends of pods' veth pairs have none.
    """
    table = Path("/proc/net/if_inet6")
    rows = [line.split() for line in table.read_text().splitlines()] if table.exists() else []
    # DHCPv6 gives a /128, on a segment that is a /64 all the same.
    return [
        (ipaddress.IPv6Interface((int(address, 16), min(int(prefix, 16), 64))), int(index, 16))
        for address, index, prefix, scope, *_rest in rows
        if scope == "00"
    ]


def source_for(destination: str, segment: str) -> str | None:
    """This host's address on the segment of the address or name `segment`, in the IP version of `destination`."""
    if ":" not in destination:
        return source_towards(segment)
    try:
        theirs = ipaddress.ip_address(socket.getaddrinfo(segment, None, socket.AF_INET6)[0][4][0])
    except OSError:
        return None
    return next((str(ours.ip) for ours, _index in _ipv6_addresses() if theirs in ours.network), None)


def send_packet(payload: bytes, destination: str, port: int, source: str) -> None:
    """Raises OSError if the packet could not be sent on any interface."""
    if destination == ALL_NODES:
        # Each interface has such a group of its own.
        indexes = {i for ours, i in _ipv6_addresses() if not source or ours.ip == ipaddress.ip_address(source)}
        if not indexes:
            raise OSError(errno.ENETUNREACH, "This host has no such IPv6 address")
        _any_succeeds([partial(send_packet, payload, f"{ALL_NODES}%{index}", port, "") for index in sorted(indexes)])
        return
    family, kind, _protocol, _name, address = socket.getaddrinfo(destination, port, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, kind) as sender:
        sender.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        sender.bind((source, 0))
        sender.sendto(payload, address)


def relay(packets: list[tuple[bytes, str, int, str, str]]) -> None:
    """Send each (packet, broadcast, port, source, segment).

    If this host is on some of the segments, send only their packets.
    """
    routed = [(*packet[:3], packet[3] or source_for(packet[1], packet[4]) or "") for packet in packets]
    _any_succeeds([partial(send_packet, *packet) for packet in [one for one in routed if one[3]] or routed])


def _any_succeeds(attempts: list[partial[None]]) -> None:
    failures = []
    for attempt in attempts:
        try:
            attempt()
        except OSError as error:
            failures.append(error)
    if len(failures) == len(attempts):
        raise failures[0]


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
