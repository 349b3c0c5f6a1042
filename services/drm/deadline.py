"""A read of a wedged card's file may never return, and nothing can interrupt it."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class Deadlines:
    """Runs work on a thread that can be left behind, and at most one such thread for each subject."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._stuck: dict[str, threading.Thread] = {}

    def is_stuck(self, subject: str) -> bool:
        return subject in self._stuck and self._stuck[subject].is_alive()

    def any_stuck(self) -> bool:
        return any(map(self.is_stuck, self._stuck))

    def run(self, subject: str, work: Callable[[], T]) -> T | None:
        """None if it took too long, or if the last work on this subject has still not ended."""
        if self.is_stuck(subject):
            return None
        results: list[T] = []
        thread = threading.Thread(target=lambda: results.append(work()), name=subject, daemon=True)
        thread.start()
        thread.join(self._timeout)
        if thread.is_alive():
            self._stuck[subject] = thread
            return None
        if not results:
            raise RuntimeError(f"Reading {subject} failed. The lines above say why.")
        return results[0]
