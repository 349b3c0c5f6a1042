"""The kernel's small files.

Any of them may be missing, refuse to be read or hold an error text in place of a number.
"""

from __future__ import annotations

import errno
import os
import time
from collections.abc import Callable
from typing import TypeVar, cast

T = TypeVar("T")

_LARGEST = 16384
_UNSUPPORTED = (errno.ENOENT, errno.ENOTDIR, errno.EOPNOTSUPP, errno.EINVAL)
# A driver that is still loading adds its files one by one, so a missing file is tried again now and then.
_RETRY_SECONDS = 600


def read_bytes(path: str) -> bytes:
    """Three system calls, where `open` makes seven."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, _LARGEST)
    finally:
        os.close(descriptor)


def _decoded(content: bytes) -> str:
    # Every file of sysfs claims 4,096 bytes, so tar pads its copy with zeros.
    return content.partition(b"\0")[0].decode(errors="replace").strip()


def read_text(path: str) -> str:
    try:
        return _decoded(read_bytes(path))
    except OSError:
        return ""


def names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))  # noqa: PTH208
    except OSError:
        return []


def whole_number(text: str) -> int | None:
    try:
        number = int(text)
    except ValueError:
        return None
    return number if abs(number) < 2**64 else None


class CardFiles:
    """Remembers one card's constants, and which files it lacks."""

    def __init__(self) -> None:
        self._constants: dict[str, str] = {}
        self._remembered: dict[str, tuple[float, object]] = {}
        self._answered: set[str] = set()
        self._unsupported_until: dict[str, float] = {}

    def text(self, path: str) -> str:
        if path in self._unsupported_until and time.monotonic() < self._unsupported_until[path]:
            return ""
        try:
            content = read_bytes(path)
        except OSError as error:
            if error.errno in _UNSUPPORTED and path not in self._answered:
                self._unsupported_until[path] = time.monotonic() + _RETRY_SECONDS
            return ""
        self._answered.add(path)
        return _decoded(content)

    def seldom(self, key: str, read: Callable[[], T]) -> T:
        """Cache a value that hardly ever changes."""
        if key not in self._remembered or time.monotonic() >= self._remembered[key][0]:
            self._remembered[key] = (time.monotonic() + _RETRY_SECONDS, read())
        return cast(T, self._remembered[key][1])

    def names(self, folder: str) -> list[str]:
        return self.seldom(folder, lambda: names_in(folder))

    def number(self, *paths: str) -> int | None:
        """The number in the first file that has one."""
        return next((number for path in paths if (number := whole_number(self.text(path))) is not None), None)

    def constant_text(self, path: str) -> str:
        if path not in self._constants and (text := self.text(path)):
            self._constants[path] = text
        return self._constants.get(path, "")

    def constant(self, path: str) -> int | None:
        return whole_number(self.constant_text(path))
