"""Who wants what of a machine. A feature asks for something by making a claim, and the engine does the rest."""

from __future__ import annotations

from collections.abc import Iterable
from enum import StrEnum

import msgspec


class Want(StrEnum):
    """In order of precedence: the first that is claimed decides."""

    OFF = "off"  # Drained and powered off.
    STAY_OFF = "stay-off"  # Not woken, and closed to pods. If someone presses its button, it is left on.
    EXCLUSIVE = "exclusive"  # On and drained, and closed to pods until the claim ends.
    ON = "on"  # On, and open to pods.
    IDLE = "idle"  # Powered off, because the owner has drained it and has no more use for it.


class ClaimStatus(StrEnum):
    OPEN = "open"
    MET = "met"  # The machine is drained, and the owner of the exclusive claim may work on it.
    FAILED = "failed"  # It decides nothing any more, and stays so that its owner can see that.


class Claim(msgspec.Struct, frozen=True, omit_defaults=True):
    """An owner has at most one claim on a machine.

    A claim is a request, which ends when it has been served or overruled. A `lasting` one stays until it is withdrawn
    or runs out, and outlives the Node.
    """

    owner: str
    want: Want
    reason: str
    lasting: bool = False
    until: float = 0
    status: ClaimStatus = ClaimStatus.OPEN


class Withdrawal(msgspec.Struct, frozen=True):
    owner: str


SHUT_DOWN = Claim("shutdown", Want.STAY_OFF, "it was shut down by hand", lasting=True)

_PRECEDENCE = {want: rank for rank, want in enumerate(Want)}


def deciding_claim(claims: Iterable[Claim], runner: str) -> Claim | None:
    """The claim of a module that someone is running comes first. That is how `wake` overrules a shutdown."""
    return min(
        (claim for claim in claims if claim.status is not ClaimStatus.FAILED),
        key=lambda claim: (claim.owner != runner, _PRECEDENCE[claim.want]),
        default=None,
    )
