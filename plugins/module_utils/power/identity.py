"""Whether two system UUIDs name the same machine."""

from __future__ import annotations

import uuid

# What boards report when the maker set no UUID.
_PLACEHOLDERS = {uuid.UUID(int=0), uuid.UUID(int=2**128 - 1), uuid.UUID("03000200-0400-0500-0006-000700080009")}


def _byte_orders(text: str) -> set[bytes]:
    try:
        value = uuid.UUID(text)
    except ValueError:
        return set()
    # RFC 4122 keeps the bytes in order, SMBIOS reverses each of the first three fields, and IPMI reverses all. BMCs
    # use any of these, whatever their protocol.
    orders = {value.bytes, value.bytes_le, value.bytes[::-1], value.bytes_le[::-1]}
    return set() if any(placeholder.bytes in orders for placeholder in _PLACEHOLDERS) else orders


def uuids_differ(one: str, other: str) -> bool:
    """Also false when either UUID is missing or a placeholder."""
    ours, theirs = _byte_orders(one), _byte_orders(other)
    return bool(ours and theirs) and ours.isdisjoint(theirs)


def uuids_match(one: str, other: str) -> bool:
    """Also false when either UUID is missing or a placeholder."""
    return not _byte_orders(one).isdisjoint(_byte_orders(other))


def is_unique_uuid(text: str) -> bool:
    return bool(_byte_orders(text))
