"""A terminal plays a machine's /dev/kmsg. The real one is the host's, and readers spin on the end of a null device."""

from __future__ import annotations

import itertools
import os
import termios

_LOCAL_MODES = 3


class KernelLog:
    def __init__(self) -> None:
        self._writer, self._reader = os.openpty()
        self._sequence = itertools.count()
        self.path = os.ttyname(self._reader)
        settings = termios.tcgetattr(self._reader)
        settings[_LOCAL_MODES] &= ~termios.ECHO
        termios.tcsetattr(self._reader, termios.TCSANOW, settings)

    def write(self, line: str) -> None:
        os.write(self._writer, f"3,{next(self._sequence)},0,-;{line}\n".encode())

    def clear(self) -> None:
        termios.tcflush(self._reader, termios.TCIFLUSH)
