"""Lists for people to read, which stay short in a large fleet."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import TypeVar

KeyT = TypeVar("KeyT", bound=Hashable)


def some(names: Sequence[str], most: int = 6) -> str:
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more} more" if more > 0 else "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def names_by(pairs: Iterable[tuple[KeyT, str]]) -> dict[KeyT, list[str]]:
    """The names that each key is paired with, in the order in which they come."""
    grouped = defaultdict(list)
    for key, name in pairs:
        grouped[key].append(name)
    return dict(grouped)
