"""The checks on one GPU's readings. To add one, write a function and decorate it.

A check returns its complaint, FINE, or None when it cannot tell, which leaves its last verdict standing.
A complaint holds no live reading, since each new wording is a write to the Node.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ...plugins.module_utils.gpu_health.conditions import (
    DEGRADED,
    HARDWARE_FAULT,
    RESET_REQUIRED,
    UNAVAILABLE,
    ConditionType,
)
from ..gpus.readings import ClockEvent, Gpu, GpuState

FINE = ""
WINDOW_SECONDS = 60
PATIENCE_CYCLES = 3

_COOLING_DEGREES = 5
_RECOVERY_ACTIONS = {
    1: "a reset",
    2: "a reboot",
    3: "peer-to-peer traffic to stop",
    4: "a drain and a reset",
    5: "the recovery of its IMEX domain",
    6: "a reset of its PCIe bus",
    7: "a reboot of the whole system",
}


@dataclass(frozen=True)
class Limits:
    temperature: float | None = None
    memory_percent: float | None = None
    nvlinks: int = 0


@dataclass(frozen=True)
class Reading:
    gpu: Gpu
    earlier: Gpu
    """The same GPU `elapsed` seconds ago, which is about WINDOW_SECONDS once the daemon has run that long."""
    elapsed: float
    limits: Limits


Judge = Callable[[Reading], str | None]


@dataclass(frozen=True)
class Check:
    judge: Judge
    condition: ConditionType | None
    """Without one, a complaint is only an event."""
    for_seconds: float = 0
    for_cycles: int = 1
    volatile: bool = False
    """Whether it reads a counter that, without persistence mode, our own restart may set to zero."""

    @property
    def name(self) -> str:
        return self.judge.__name__


CHECKS: list[Check] = []


def _check(
    condition: ConditionType | None, *, for_seconds: float = 0, for_cycles: int = 1, volatile: bool = False
) -> Callable[[Judge], Judge]:
    def register(judge: Judge) -> Judge:
        CHECKS.append(Check(judge, condition, for_seconds, for_cycles, volatile))
        return judge

    return register


def _complain_if(found: object, complaint: str) -> str | None:
    if found is None:
        return None
    return complaint if found else FINE


def _growth(now: int | None, earlier: int | None) -> int:
    return 0 if now is None or earlier is None else now - earlier


def _too_hot(gpu: Gpu, degrees: float | None, limit: float | None, part: str) -> str | None:
    # A suspended GPU gives no reading, and draws too little power to be hot.
    if gpu.suspended:
        return FINE
    if limit is None:
        return None
    if degrees is None or limit - _COOLING_DEGREES < degrees <= limit:
        return None
    return _complain_if(degrees > limit, f"{part} is above {limit:g} C")


def _in_state(gpu: Gpu, state: GpuState, complaint: str) -> str | None:
    if gpu.state is state:
        return complaint
    return FINE if gpu.state is GpuState.OK else None


@_check(UNAVAILABLE)
def lost(reading: Reading) -> str | None:
    return _in_state(reading.gpu, GpuState.LOST, "has fallen off the bus")


@_check(UNAVAILABLE)
def missing(reading: Reading) -> str | None:
    return _in_state(reading.gpu, GpuState.MISSING, "is no longer listed by the driver")


@_check(UNAVAILABLE)
def stuck(reading: Reading) -> str | None:
    return _in_state(reading.gpu, GpuState.STUCK, "hangs or crashes the program that reads it")


@_check(UNAVAILABLE, for_cycles=PATIENCE_CYCLES)
def unreadable(reading: Reading) -> str | None:
    return _in_state(reading.gpu, GpuState.UNREADABLE, "answers only with errors")


@_check(RESET_REQUIRED)
def refuses_until_reset(reading: Reading) -> str | None:
    return _in_state(reading.gpu, GpuState.RESET_REQUIRED, "answers only that it needs a reset")


@_check(RESET_REQUIRED)
def recovery_action(reading: Reading) -> str | None:
    action = reading.gpu.recovery_action
    return _complain_if(
        action, f"the driver asks for {_RECOVERY_ACTIONS.get(action or 0, f'recovery action {action}')}"
    )


@_check(RESET_REQUIRED, volatile=True)
def uncorrectable_ecc(reading: Reading) -> str | None:
    return _complain_if(reading.gpu.ecc_uncorrected, "uncorrectable ECC error")


@_check(RESET_REQUIRED)
def fatal_pcie_error(reading: Reading) -> str | None:
    errors = reading.gpu.pcie_errors
    return _complain_if(errors and errors.fatal, "fatal PCIe error")


@_check(None)
def nonfatal_pcie_errors(reading: Reading) -> str | None:
    """The link still works after these, and some boards count a few at every boot."""
    errors, earlier = reading.gpu.pcie_errors, reading.earlier.pcie_errors
    growing = errors and earlier and _growth(errors.nonfatal, earlier.nonfatal) > 0
    return _complain_if(growing, "new uncorrectable PCIe errors: check its slot and riser")


@_check(RESET_REQUIRED)
def row_remap_pending(reading: Reading) -> str | None:
    rows = reading.gpu.remapped_rows
    return _complain_if(rows and rows.pending, "a memory row waits to be remapped")


@_check(HARDWARE_FAULT)
def row_remap_failed(reading: Reading) -> str | None:
    rows = reading.gpu.remapped_rows
    return _complain_if(rows and rows.failed, "a memory row could not be remapped")


@_check(None)
def many_remapped_rows(reading: Reading) -> str | None:
    rows = reading.gpu.remapped_rows
    return _complain_if(rows and rows.uncorrectable >= 512, "512 or more rows remapped for uncorrectable errors")


@_check(RESET_REQUIRED)
def page_retirement_pending(reading: Reading) -> str | None:
    pages = reading.gpu.retired_pages
    return _complain_if(pages and pages.pending, "a memory page waits to be retired")


@_check(HARDWARE_FAULT)
def retired_pages(reading: Reading) -> str | None:
    pages, earlier = reading.gpu.retired_pages, reading.earlier.retired_pages
    if pages is None:
        return None
    if pages.single_bit + pages.double_bit >= 63:
        return "63 or more memory pages are retired"
    if pages.double_bit <= 15:
        return FINE
    growing = earlier and pages.double_bit > earlier.double_bit
    return "over 15 pages are retired for double-bit errors, and still more fail" if growing else None


@_check(HARDWARE_FAULT)
def sram_errors(reading: Reading) -> str | None:
    return _complain_if(reading.gpu.sram_threshold_exceeded, "too many SRAM errors")


@_check(DEGRADED, for_seconds=300)
def hardware_slowdown(reading: Reading) -> str | None:
    events = reading.gpu.clock_events
    slowdowns = ClockEvent.HARDWARE_SLOWDOWN | ClockEvent.HARDWARE_THERMAL | ClockEvent.POWER_BRAKE
    return None if events is None else _complain_if(events & slowdowns, "the hardware holds its clocks down")


@_check(DEGRADED, for_seconds=60)
def temperature(reading: Reading) -> str | None:
    if reading.limits.temperature is not None:
        return FINE
    return _too_hot(reading.gpu, reading.gpu.temperature, reading.gpu.temperature_limit, "temperature")


@_check(DEGRADED)
def temperature_threshold(reading: Reading) -> str | None:
    """A threshold that the user chose replaces the card's own limit, and applies at once."""
    limit = reading.limits.temperature
    return FINE if limit is None else _too_hot(reading.gpu, reading.gpu.temperature, limit, "temperature")


@_check(DEGRADED, for_seconds=60)
def memory_temperature(reading: Reading) -> str | None:
    gpu = reading.gpu
    return _too_hot(gpu, gpu.memory_temperature, gpu.memory_temperature_limit, "memory temperature")


@_check(DEGRADED, for_seconds=60)
def other_temperatures(reading: Reading) -> str | None:
    gpu = reading.gpu
    limited = (one for one in gpu.other_temperatures if one.limit is not None)
    answers = [_too_hot(gpu, one.celsius, one.limit, f"{one.sensor} temperature") for one in limited]
    if complaint := next(filter(None, answers), None):
        return complaint
    return FINE if gpu.suspended or set(answers) == {FINE} else None


@_check(None)
def memory_threshold(reading: Reading) -> str | None:
    """A full GPU is a GPU in use, so this is never a condition."""
    memory, limit = reading.gpu.memory, reading.limits.memory_percent
    if memory is None or limit is None:
        return None
    return _complain_if(memory.used * 100 > memory.total * limit, f"over {limit:g} percent of its memory is in use")


@_check(None)
def pcie_replays(reading: Reading) -> str | None:
    gpu = reading.gpu
    if not gpu.pcie_generation or not gpu.pcie_width:
        return None
    allowed_a_minute = 0.48 * 2 ** max(gpu.pcie_generation - 3, 0) * gpu.pcie_width
    allowed = allowed_a_minute * max(reading.elapsed / 60, 1)
    replays = _growth(gpu.pcie_replays, reading.earlier.pcie_replays)
    return _complain_if(replays > allowed, "many PCIe replays: check its slot and riser")


@_check(DEGRADED, for_cycles=PATIENCE_CYCLES)
def nvlinks_down(reading: Reading) -> str | None:
    expected = reading.limits.nvlinks
    if expected and reading.gpu.state is not GpuState.OK:
        return None
    return _complain_if(
        sum(link.up for link in reading.gpu.nvlinks) < expected, f"fewer than {expected} NVLinks are up"
    )


@_check(DEGRADED)
def nvlink_errors(reading: Reading) -> str | None:
    earlier = {link.index: link for link in reading.earlier.nvlinks}
    failing = any(
        _growth(link.replay_errors, before.replay_errors) > 0
        or _growth(link.recovery_errors, before.recovery_errors) > 0
        or _growth(link.crc_errors, before.crc_errors) > 100 * reading.elapsed
        for link in reading.gpu.nvlinks
        if (before := earlier.get(link.index))
    )
    return _complain_if(failing and reading.limits.nvlinks, "new NVLink errors")


@_check(None)
def inforom(reading: Reading) -> str | None:
    return _complain_if(reading.gpu.inforom_corrupt, "its InfoROM is corrupt")
