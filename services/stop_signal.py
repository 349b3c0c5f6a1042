"""SIGTERM and SIGINT, as something that a main loop waits for."""

from __future__ import annotations

import signal
from contextlib import suppress
from queue import Empty, SimpleQueue


class StopSignal:
    """A handler runs between any two steps of the main thread, even while that holds a lock.

    So it may neither set an Event, which takes a lock, nor raise, which could cut a clean-up short.
    SimpleQueue.put is made to be called there.
    """

    def __init__(self) -> None:
        self._signals: SimpleQueue[int] = SimpleQueue()
        self._received = False
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda received, frame: self._signals.put(received))

    def wait(self, seconds: float) -> bool:
        """Whether a signal has come, after waiting at most this long for one."""
        if not self._received:
            with suppress(Empty):
                self._signals.get(timeout=seconds)
                self._received = True
        return self._received
