"""How switching a machine can fail. Callers act differently on each."""

from __future__ import annotations

from collections.abc import Sequence

from ..errors import MetalwakeError
from .holds import Hold, describe


class PowerError(MetalwakeError):
    """Any failure to switch or ask a machine."""


class Refused(PowerError):
    """The answer was no, or the request was never made: the machine is as it was."""


class Unsupported(Refused):
    """The BMC works and is the machine's own, but cannot do it this way. Another way may be tried."""


class Held(Refused):
    """The machine has reasons to stay on."""

    def __init__(self, holds: Sequence[Hold]) -> None:
        super().__init__(f"it stays on because {describe(holds)}")
        self.holds = list(holds)


class NoAnswer(PowerError):
    """Nothing came back, so the request may or may not have been carried out."""


class NotReached(NoAnswer):
    """No connection was made, so the request was not carried out."""
