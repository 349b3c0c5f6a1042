"""Magic packets."""

from __future__ import annotations

import wakeonlan

from ..config import WakeOnLan
from ..errors import Refused
from ..lan import send_packet
from ..mac import six_bytes
from ..secrets import Secrets


def _address(target: WakeOnLan, secrets: Secrets) -> str:
    if not target.secure_on_file:
        return str(target.mac)
    password = six_bytes(secrets(target.secure_on_file))
    if password is None:
        raise Refused(f"the SecureOn password for {target.mac} must be six bytes, written like a MAC address")
    return f"{target.mac}/{password}"


def magic_packet(target: WakeOnLan, secrets: Secrets) -> bytes:
    return wakeonlan.create_magic_packet(_address(target, secrets))


def send(target: WakeOnLan, secrets: Secrets) -> None:
    try:
        send_packet(magic_packet(target, secrets), target.broadcast, target.port, target.source)
    except OSError as error:
        origin = f" from {target.source}" if target.source else ""
        raise Refused(f"cannot send a magic packet to {target.broadcast}{origin}: {error.strerror}") from error
