"""Who wants what of a machine. A feature asks for something by making a claim, and the engine does the rest."""

from __future__ import annotations

from collections.abc import Iterable
from enum import StrEnum

import msgspec


class Want(StrEnum):
    """In order of precedence: the first that is claimed decides."""

    OFF = "off"  # Drained and powered off.
    STAY_OFF = "stay-off"  # Not woken, and closed to pods. If someone presses its button, it is left on.
    REBOOT = "reboot"  # Drained, restarted once and verified, and closed to pods until the claim ends.
    EXCLUSIVE = "exclusive"  # On and drained, and closed to pods until the claim ends.
    CLOSED = "closed"  # Closed to new pods, and otherwise left as it is.
    PRIVATE = "private"  # On, and closed to new pods. Those that it runs stay.
    ON = "on"  # On, and open to pods.
    IDLE = "idle"  # Powered off, because the owner has drained it and has no more use for it.


class ClaimStatus(StrEnum):
    OPEN = "open"
    MET = "met"  # The machine is drained for an exclusive claim, or is back from its reboot.
    FAILED = "failed"  # The claim no longer has any effect. It is kept so that its owner can see that it failed.


class Restart(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    """How a reboot claim is served."""

    cold: bool = False  # Power the machine off and on, instead of rebooting it.
    may_cut_power: bool = False  # Cut the power if the machine does not answer, or does not go off when asked.
    fences: bool = False  # Give the Node the out-of-service taint while its BMC or plug says that it is off.


class Claim(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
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
    restart: Restart = Restart()
    # The engine fills in these two for a reboot claim, so that one claim never causes two restarts.
    boot_id: str = ""  # The boot that the restart is to end.
    acted: bool = False  # A switch may have been sent for this claim.


class Withdrawal(msgspec.Struct, frozen=True):
    owner: str


KEEPS_CLOSED = (Want.REBOOT, Want.EXCLUSIVE, Want.CLOSED, Want.PRIVATE)
# A lasting claim of these kinds is tried again after a wake that failed.
KEEPS_ON = (Want.PRIVATE, Want.ON)
# Repair and maintenance each stay out of the other's way, so both know these owners.
MAINTENANCE = "maintenance"
REPAIR_STEP = "repair-step"  # The owner of the claim that drains or restarts the machine.
ROLLOUT = "rollout"
SHUT_DOWN = Claim("shutdown", Want.STAY_OFF, "it was shut down by hand", lasting=True)

_PRECEDENCE = {want: rank for rank, want in enumerate(Want)}


def deciding_claim(claims: Iterable[Claim], runner: str) -> Claim | None:
    """The claim of a module that someone is running comes first. That is how `wake` overrules a shutdown."""
    return min(
        (claim for claim in claims if claim.status is not ClaimStatus.FAILED),
        key=lambda claim: (claim.owner != runner, _PRECEDENCE[claim.want]),
        default=None,
    )
