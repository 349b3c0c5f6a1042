"""Text from a machine's users, made fit for annotations, Events and terminals."""

from __future__ import annotations

from collections.abc import Iterable

_REASONS_NAMED = 3


def plain(text: str, limit: int) -> str:
    """One line of at most `limit` printable characters."""
    line = " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())
    return line if len(line) <= limit else line[: limit - 3] + "..."


def first_few(reasons: Iterable[str]) -> list[str]:
    """A thousand jobs must not make an annotation of a thousand reasons."""
    distinct = list(dict.fromkeys(reasons))
    left_out = len(distinct) - _REASONS_NAMED
    return distinct[:_REASONS_NAMED] + ([f"and {left_out} more"] if left_out > 0 else [])
