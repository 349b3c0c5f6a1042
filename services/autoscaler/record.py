"""What the service remembers of a machine. It lives in one annotation on the Node, so a restart loses nothing."""

from __future__ import annotations

from enum import StrEnum

import msgspec

from ...plugins.module_utils import names
from ...plugins.module_utils.errors import MetalwakeError

ANNOTATION = f"{names.PREFIX}/power-state"
FORMAT_VERSION = 1


class Phase(StrEnum):
    UNKNOWN = "unknown"  # Not seen yet, or its record cannot be read.
    ON = "on"
    CHECKING = "checking"  # Cluster Autoscaler gave it back. Nothing has been sent to it.
    STOPPING = "stopping"  # The power-off may have been sent.
    ASLEEP = "asleep"
    WAKING = "waking"
    FAILED = "failed"  # Did not boot and has no spare. Still counted, until Cluster Autoscaler has heard.
    QUARANTINED = "quarantined"
    LOST = "lost"  # Its Node is not Ready, and it is not known to be off.
    SHUT_DOWN = "shut-down"  # By hand.


class Demand(StrEnum):
    """Who wants a machine that is not on."""

    NONE = ""
    AUTOSCALER = "autoscaler"
    SPARE = "spare"  # In place of one that did not boot.
    PINNED_POD = "pinned-pod"


class Failure(StrEnum):
    NONE = ""
    WAKE = "wake"
    POWER_OFF = "power_off"
    LOST = "lost"
    DEVICES = "devices"


class Cordon(StrEnum):
    """Whose cordon the Node carries."""

    NONE = ""
    ADMIN = "admin"
    AUTOSCALER = "autoscaler"


class Record(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """Times are Unix seconds."""

    version: int = FORMAT_VERSION
    phase: Phase = Phase.UNKNOWN
    since: float = 0
    reason: str = ""
    failure: Failure = Failure.NONE
    demand: Demand = Demand.NONE
    cordon: Cordon = Cordon.NONE
    hold: str = ""  # Why a check said that it must stay on.
    standing_hold: str = ""  # The same, from the Node or the config alone.
    not_before: float = 0  # The end of a quarantine, or of the pause after a refused power-off.
    returned: float = 0  # When it was last handed back to the scheduler. The write that stores this lifts the taints.
    stale_life: str = ""  # A Node still says Ready for a while after power-off. This names that Ready.
    devices: tuple[str, ...] = ()  # The extended resources to wait for after a boot.
    failures: int = 0  # Since it last booted.
    refusals: int = 0  # Since it last slept.
    wakes: int = 0
    boot_seconds: float = 0
    asleep_seconds: float = 0  # Without the present sleep.


class _Versioned(msgspec.Struct):
    version: int


def encode(record: Record) -> str:
    return msgspec.json.encode(record).decode()


def decode(text: str) -> Record:
    try:
        version = msgspec.json.decode(text, type=_Versioned).version
        if version > FORMAT_VERSION:
            raise MetalwakeError(
                f"Its annotation {ANNOTATION} has format {version}, and this Metalwake reads up to {FORMAT_VERSION}. "
                "Upgrade Metalwake."
            )
        return msgspec.json.decode(text, type=Record)
    except msgspec.DecodeError as error:
        raise MetalwakeError(f"Its annotation {ANNOTATION} cannot be read ({error}). Remove it.") from error
