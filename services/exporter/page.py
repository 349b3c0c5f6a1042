"""The body of /metrics: the sections of all back ends. Between collections, a scrape only copies bytes."""

from __future__ import annotations

import operator
import time
from collections.abc import Sequence

from ..gpus.readings import DriverState
from .exposition import Exposition, Part, write
from .section import Section


class Page:
    def __init__(self, sections: Sequence[Section]) -> None:
        self._sections = sections
        self._written: tuple[list[Part], bytes] = ([], b"")

    @property
    def driver(self) -> DriverState:
        """The state of the first back end that is not OK."""
        return next((one.driver for one in self._sections if one.driver is not DriverState.OK), DriverState.OK)

    def text(self, now: float | None = None) -> bytes:
        now = now or time.monotonic()
        parts = [part for section in self._sections for part in (section.part(now), section.events)]
        known, body = self._written
        if not known or not all(map(operator.is_, parts, known)):
            body = write(parts)
            self._written = (parts, body)
        ages = Exposition(self._sections[0].options.hostname)
        for section in self._sections:
            if section.succeeded_at is not None:
                section.add_age(ages, round(now - section.succeeded_at, 3))
        return body + write([ages.part()])
