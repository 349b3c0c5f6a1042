"""What the drivers that work while a machine is off have in common."""

from __future__ import annotations

from typing import NamedTuple, Protocol

from ..errors import Refused
from ..identity import uuids_differ


class Abilities(NamedTuple):
    """What a switch says that it can do. Anything that it does not report is assumed to work."""

    powers_on: bool = True
    shuts_down: bool = True
    """Gracefully."""
    system: str = ""
    """The Id that was found for the machine, where its BMC has several systems."""


class Switch(Protocol):
    """A BMC or a user's command. Switching to the present state is not an error."""

    def power_on(self) -> None: ...

    def power_off(self, *, force: bool, again: bool = False) -> None:
        """`again` says that an earlier request may have arrived. Raises Unsupported if it has no graceful way."""

    def is_on(self) -> bool | None: ...

    def abilities(self) -> Abilities:
        """Switches nothing. Raises if it does not answer, does not let us in, or is another machine's."""


def require_same_machine(bmc: str, reported: str, expected: str) -> None:
    if uuids_differ(reported, expected):
        raise Refused(
            f"the BMC at {bmc} belongs to system {reported}, but this machine is {expected}. Correct the BMC's "
            "address; if it is right, switch the identity check off for this machine with `verify_identity: false`"
        )
