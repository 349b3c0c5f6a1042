"""A reservation is an annotation on a Node, so that kubectl is enough to make, read and end one.

reserve.metalwake.io/OWNER: END [shared|exclusive] [REASON]
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from ..durations import seconds_meant
from ..errors import MetalwakeError
from ..names import RESERVATION_PREFIX
from ..power.holds import Hold

OWNER = "reservation"
LONGEST_DAYS = 366
LONGEST_REASON = 200
# A length of time may have spaces between its parts, as in 1h 30m.
_END = r"(?:[0-9]+[dhm] )+[0-9]+[hms](?=\s|$)|\S*"
_FORM = re.compile(rf"({_END})(?:\s+(shared|exclusive)[,:]?(?=\s|$))?(.*)", re.DOTALL | re.IGNORECASE)
_HOW = "Begin it with a length of time, as in 3h, or with a time and its zone, as in 2030-01-31T18:00+01:00"


class Reservation(NamedTuple):
    owner: str
    until: float
    exclusive: bool = False
    reason: str = ""
    is_relative: bool = False
    """It gave a length of time. The service writes the end in its place."""

    @property
    def text(self) -> str:
        return f"{clock_time(self.until)} {'exclusive' if self.exclusive else 'shared'} {self.reason}".rstrip()

    @property
    def clause(self) -> str:
        return f"it is reserved by {self.owner}" + (f": {self.reason}" if self.reason else "")

    @property
    def claim_owner(self) -> str:
        return f"{OWNER}/{self.owner}"


def clock_time(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def reservation_texts(annotations: Mapping[str, str]) -> dict[str, str]:
    """The texts of the reservation annotations, by owner."""
    prefix = RESERVATION_PREFIX
    return {key.removeprefix(prefix): text for key, text in annotations.items() if key.startswith(prefix)}


def one_line(reason: str) -> str:
    return " ".join("".join(one if one.isprintable() else " " for one in reason).split())


def read_reservation(owner: str, text: str, now: float) -> Reservation:
    end, kind, reason = next(_FORM.finditer(text.strip())).groups("")
    # A bare number could be seconds, hours or a time of day.
    seconds = seconds_meant(end) if end[-1:].isalpha() else None
    until = _moment(end) if seconds is None else int(now + seconds)
    if until is None or until - now > LONGEST_DAYS * 86400:
        cure = _HOW if until is None else f"It may last {LONGEST_DAYS} days at most"
        raise MetalwakeError(f"The annotation {RESERVATION_PREFIX}{owner} has no usable end. {cure}")
    is_exclusive = kind.lower() == "exclusive"
    return Reservation(owner, until, is_exclusive, one_line(reason)[:LONGEST_REASON], seconds is not None)


def reservations_on(annotations: Mapping[str, str], now: float) -> tuple[list[Reservation], list[str]]:
    """The reservations that have not ended, and an error for each one that cannot be read."""
    found, errors = [], []
    for owner, text in sorted(reservation_texts(annotations).items()):
        try:
            found.append(read_reservation(owner, text, now))
        except MetalwakeError as error:
            errors.append(str(error))
    return [one for one in found if one.until > now], errors


def reservation_holds(annotations: Mapping[str, str], now: float) -> list[Hold]:
    """A reservation that cannot be read also keeps the machine on, since someone evidently wants it."""
    found, errors = reservations_on(annotations, now)
    holds = [Hold("reservation", f"{one.clause}, until {clock_time(one.until)}") for one in found]
    return holds + [Hold("reservation", "it has a reservation that cannot be read")] * bool(errors)


def _moment(text: str) -> float | None:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment.timestamp() if moment.tzinfo else None
