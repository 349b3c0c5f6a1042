"""MAC addresses as people write them."""

from __future__ import annotations

import re

from ..errors import MetalwakeError

_SEPARATORS = r"[:\-. ]"


def six_bytes(text: str) -> str | None:
    """`aa:bb:cc:dd:ee:ff` for any usual spelling of six bytes, or None."""
    groups = re.split(_SEPARATORS, text.strip().lower())
    if len(groups) == 6:
        # BSD and macOS tools drop leading zeros.
        groups = [group.zfill(2) if group else group for group in groups]
    digits = "".join(groups)
    if len({len(group) for group in groups}) != 1 or len(groups[0]) % 2 or not re.fullmatch("[0-9a-f]{12}", digits):
        return None
    return bytes.fromhex(digits).hex(":")


def parse_mac(value: object) -> str:
    """The address in lower case with colons."""
    if isinstance(value, (int, float)) and not isinstance(value, bool):
        raise MetalwakeError(
            f"The MAC address arrived as the number {value}, because YAML reads some all-digit addresses as numbers. "
            'Put it in quotes, as in "10:22:33:44:55:06".'
        )
    mac = six_bytes(value) if isinstance(value, str) else None
    if mac is None:
        raise MetalwakeError(
            f"{value!r} is not a MAC address. Write it as aa:bb:cc:dd:ee:ff, AA-BB-CC-DD-EE-FF, aabb.ccdd.eeff "
            "or aabbccddeeff."
        )
    if mac in ("00:00:00:00:00:00", "ff:ff:ff:ff:ff:ff"):
        raise MetalwakeError(
            f"{mac} cannot be a network card's address. Use the one that `ip link` shows on the machine."
        )
    return mac
