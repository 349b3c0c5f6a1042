"""Keeping secrets out of what other programs say. A plug's client or a BMC may repeat what it was given."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from urllib.parse import quote, quote_plus

BMC_URL = r"https?://(\[[^\]/@\s]+\]|[^/@:?#\s]+)(:\d*)?/?"
"""Messages show such a URL, so it has no room for a login."""

_HIDDEN = "***"
# A shorter guess is more likely a port or a count, and hiding it would garble the message.
_SHORTEST_GUESS = 4
_URL_LOGIN = re.compile(r"(?<=://)\S+(?=@)")
_GUESSES = (
    _URL_LOGIN,
    re.compile(r"(?<=:)[^\s:]+(?=@)"),
    re.compile(r"(?i)(?:pass|pwd|token|secret|key|auth)[\w-]{0,20}[\"']?[=: ] ?[\"']?(?:bearer |basic )?([^\s&\"']+)"),
    re.compile(r"(?:^|\s)(?:-[pPu] ?|--user[ =])(\S+)"),
)


def without_secrets(text: str, secrets: Iterable[str] = ()) -> str:
    """Also hides each line of a secret, its URL-encoded form, and the login in any URL."""
    lines = {line.strip() for secret in secrets for line in secret.splitlines()}
    spellings = {spell(line) for line in lines if line for spell in (str, quote, quote_plus)}
    # The longest first, since one may hold another.
    for spelling in sorted(spellings, key=len, reverse=True):
        text = text.replace(spelling, _HIDDEN)
    return _URL_LOGIN.sub(_HIDDEN, text)


def likely_secrets(arguments: Sequence[str]) -> list[str]:
    """The words of a command line that look like a password or a token."""
    line = " ".join(arguments)
    found = [word for guess in _GUESSES for word in guess.findall(line)]
    return [part for word in found for part in (word, word.partition(":")[2]) if len(part) >= _SHORTEST_GUESS]


def program_of(first_argument: str) -> str:
    """The program's name alone, even if a whole command line, a variable or a URL was written in its place."""
    return re.split(r"[\s=:?]", first_argument.strip())[0]
