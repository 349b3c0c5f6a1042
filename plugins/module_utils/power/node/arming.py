"""Set network cards to wake on a magic packet. As a program, it arms the cards named in a settings file."""

from __future__ import annotations

import errno
import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from ...errors import MetalwakeError
from ...hardware.addresses import has_broadcast
from ...hardware.ethtool import MAGIC, read_wake_on_lan, set_wake_on_lan
from ...hardware.nics import find_nics
from .files import read_settings


class Card(NamedTuple):
    name: str
    mac: str
    modes: int
    link_up: bool
    has_subnet: bool

    @property
    def armed(self) -> bool:
        return bool(self.modes & MAGIC)


def wakeable_cards() -> list[Card]:
    cards = []
    for nic in find_nics():
        try:
            supported, enabled = read_wake_on_lan(nic["name"])
        except OSError as error:
            if error.errno == errno.EPERM:
                raise MetalwakeError("Only root may read or set Wake-on-LAN: use `become: true` or -b.") from error
            continue
        if supported & MAGIC:
            has_subnet = any(map(has_broadcast, nic["addresses"]))
            cards.append(Card(nic["name"], nic["mac"], enabled, nic["link_up"], has_subnet))
    return cards


def spares(cards: Sequence[Card]) -> list[Card]:
    """The cards that are not relied on: those with no subnet, if another has one.

    Their cable may lead only to the BMC's network.
    """
    return [card for card in cards if not card.has_subnet] if any(card.has_subnet for card in cards) else []


def set_armed(card: Card, armed: bool) -> None:
    """The card's other wake modes, SecureOn among them, stay as they are."""
    try:
        set_wake_on_lan(card.name, card.modes | MAGIC if armed else card.modes & ~MAGIC)
        kept = bool(read_wake_on_lan(card.name)[1] & MAGIC) == armed
    except OSError as error:
        raise MetalwakeError(f"cannot set Wake-on-LAN on {card.name}: {error.strerror}") from error
    if not kept:
        raise MetalwakeError(f"{card.name} does not keep its Wake-on-LAN setting: enable it in the firmware")


def can_arm(cards: Sequence[Card]) -> bool:
    """Whether all but the spares keep the setting. Each is left as it was."""
    try:
        for card in cards:
            if not card.armed and card not in spares(cards):
                set_armed(card, True)
                set_armed(card, False)
    except MetalwakeError:
        return False
    return True


def arm(macs: Collection[str]) -> list[Card]:
    """Cards are named by permanent MAC, which outlasts a renaming.

    Returns the armed cards other than `spares`, of which there is at least one.
    """
    cards = [card for card in wakeable_cards() if card.mac in macs]
    armed, failures = [], []
    for card in cards:
        try:
            if not card.armed:
                set_armed(card, True)
            if card not in spares(cards):
                armed.append(card)
        except MetalwakeError as error:
            failures.append(str(error))
    if not armed:
        raise MetalwakeError("; ".join(failures) or f"no card with the address {' or '.join(macs)} can wake it")
    return armed


def main() -> None:
    try:
        arm(read_settings(Path(sys.argv[1]))["macs"])
    except MetalwakeError as error:
        sys.exit(str(error))
