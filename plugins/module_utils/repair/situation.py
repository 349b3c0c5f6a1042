"""What goes into one review of a machine's repair."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum, auto

import msgspec

from ..engine.health import Fault
from ..engine.node import NodeView
from ..engine.record import Record
from ..power.config import PowerConfig
from .config import RepairConsent, RepairLimits


class Chore(Enum):
    """Slow work that switches nothing. Each may be done twice."""

    SAVE_EVIDENCE = auto()
    RUN_TEST_POD = auto()
    RECORD_OUTCOME = auto()


class Verdict(Enum):
    DONE = auto()
    FAILED = auto()  # The test pod ran, and failed.
    RUNNING = auto()
    NOT_STARTED = auto()  # The API refused or was away, or the test pod has not begun.


class Report(msgspec.Struct, frozen=True):
    verdict: Verdict
    detail: str = ""


class Situation(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    record: Record
    node: NodeView
    power: PowerConfig
    promised: Mapping[str, str]
    consent: RepairConsent | None
    limits: RepairLimits
    now: float
    connected_time: float
    retry_seconds: float  # The wait after a hold, or after a drain that did not finish.
    conflict: str = ""
    paused: str = ""  # Why no machine is repaired.
    silence_explained: str = ""  # Why none is repaired for being unreachable.
    turn_is_with: str = ""  # The machines that keep this one from being drained now.


class Memory(msgspec.Struct, kw_only=True):
    """What a restart of the service may forget. Every wait then begins anew."""

    timers: dict[str, float] = {}
    reports: dict[Chore, Report] = {}  # In this stage.
    was_healthy: bool = False
    boot_id: str = ""
    faults_at_boot: tuple[Fault, ...] = ()  # What its Node showed when its boot ID changed.
