"""What the drivers that work while a machine is off have in common."""

from __future__ import annotations

from typing import Protocol

from ..errors import Refused
from ..identity import uuids_differ


class Switch(Protocol):
    """A BMC or a user's command. Switching to the present state is no error."""

    def power_on(self) -> None: ...

    def power_off(self, *, force: bool) -> None: ...

    def is_on(self) -> bool | None: ...


def require_same_machine(bmc: str, reported: str, expected: str) -> None:
    if uuids_differ(reported, expected):
        raise Refused(
            f"the BMC at {bmc} belongs to system {reported}, but this machine is {expected}. Correct the BMC's "
            "address; if it is right, switch the identity check off for this machine"
        )
