"""Assigns each client that a scan found to one card and one process."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable

from .card import Card
from .descriptors import Descriptor
from .fdinfo import Client, parse
from .files import read_text
from .usage import Opened

# These open a card on behalf of a display server, and keep a copy of the descriptor.
_BROKERS = ("systemd", "systemd-logind", "elogind", "seatd")


def by_card(descriptors: Iterable[Descriptor], cards: Collection[Card], proc: str) -> dict[Card, list[Opened]]:
    named = {name: card for card in cards for name in (card.location.address, *card.aliases())}
    found: defaultdict[Card, dict[str | int, Opened]] = defaultdict(dict)
    for pid, node, fdinfo in sorted(descriptors):
        client = parse(fdinfo)
        if card := named.get(client.address) or _without_address(client, named.get(node), cards):
            first = found[card].get(client.id or pid)
            if not first or (first[0] != pid and read_text(f"{proc}/{first[0]}/comm") in _BROKERS):
                found[card][client.id or pid] = (pid, client)
    return {card: list(found[card].values()) for card in cards}


def _without_address(client: Client, by_node: Card | None, cards: Collection[Card]) -> Card | None:
    """An older kernel's fdinfo has no address, and a copy of sysfs may not tell the card's."""
    fitting = [
        card
        for card in cards
        if client.driver in ("", card.location.driver) and not (client.address and ":" in card.location.address)
    ]
    if by_node in fitting:
        return by_node
    return fitting[0] if len(fitting) == 1 and client.driver else None
