"""As much of TOML as a container runtime's handlers need. Python has no reader of its own before 3.11."""

from __future__ import annotations

import re
from collections.abc import Iterator

Key = tuple[str, ...]

_TOKEN = re.compile(
    r'''(?P<comment>\#[^\n]*) | """.*?""" | \'\'\'.*?\'\'\' | "(?:[^"\\\n]|\\.)*" | '[^'\n]*'
    | [\w+:-]+ | [][{}=,\n]''',
    re.VERBOSE | re.DOTALL,
)


def flatten(text: str) -> dict[Key, list[str]]:
    """Each key by its whole path, with its value or its array's values as text. A table is a key with none."""
    tokens = (match[0] for match in _TOKEN.finditer(text) if not match["comment"])
    found: dict[Key, list[str]] = {}
    table: Key = ()
    for token in tokens:
        if token == "[":
            table = _words(tokens, until="\n")
            found[table] = []
        elif token != "\n":
            _read_value(tokens, (*table, _unquoted(token), *_words(tokens, until="=")), found)
            _words(tokens, until="\n")
    return found


def _read_value(tokens: Iterator[str], key: Key, found: dict[Key, list[str]]) -> None:
    token = next(tokens, "")
    found[key] = []
    if token == "{":
        for token in iter(lambda: next(tokens, "}"), "}"):
            if token not in (",", "\n"):
                _read_value(tokens, (*key, _unquoted(token), *_words(tokens, until="=")), found)
    elif token == "[":
        found[key] = list(_words(tokens, until="]"))
    else:
        found[key] = [_unquoted(token)]


def _words(tokens: Iterator[str], until: str) -> Key:
    words, depth = [], 0
    for token in tokens:
        if token == until and depth <= 0:
            break
        depth += (token == "[") - (token == "]")
        if token not in "[]{}=,\n":
            words.append(_unquoted(token))
    return tuple(words)


def _unquoted(token: str) -> str:
    return token.strip(token[0]) if token.startswith(("'", '"')) else token
