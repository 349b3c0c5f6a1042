"""Reads one GPU through the `pynvml` binding. Only the child imports this."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

import pynvml

from ..gpus.readings import (
    ClockEvent,
    Gpu,
    GpuIdentity,
    GpuMemory,
    GpuProcess,
    GpuState,
    MigDevice,
    NvLink,
    RemappedRows,
    RetiredPages,
    sysfs_address,
)

_FIELDS = (
    pynvml.NVML_FI_DEV_MEMORY_TEMP,
    pynvml.NVML_FI_DEV_GET_GPU_RECOVERY_ACTION,
    pynvml.NVML_FI_DEV_TEMPERATURE_GPU_MAX_TLIMIT,
)
_UNION_MEMBERS = dict(enumerate(("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal", "usVal")))
_PROCESS_LISTS = (
    (pynvml.nvmlDeviceGetComputeRunningProcesses_v3, pynvml.nvmlDeviceGetComputeRunningProcesses_v2),
    (pynvml.nvmlDeviceGetGraphicsRunningProcesses_v3, pynvml.nvmlDeviceGetGraphicsRunningProcesses_v2),
    (pynvml.nvmlDeviceGetMPSComputeRunningProcesses_v3, pynvml.nvmlDeviceGetMPSComputeRunningProcesses_v2),
)
# Linux's limit. Early 535 drivers changed the size of a list entry, which garbles all but the first.
_LARGEST_PID = 2**22


def _thousandths(value: int | None) -> float | None:
    return None if value is None else value / 1000


def _first(pair: list[int] | None) -> int | None:
    return None if pair is None else pair[0]


class Device:
    """A call that fails gives None. The errors seen on the way decide the GPU's state."""

    def __init__(self, index: int) -> None:
        self._errors: set[int] = set()
        self.handle = self._try(pynvml.nvmlDeviceGetHandleByIndex, index)
        pci = self._ask(pynvml.nvmlDeviceGetPciInfo)
        self.identity = GpuIdentity(
            index,
            self._ask(pynvml.nvmlDeviceGetUUID) or "",
            self._ask(pynvml.nvmlDeviceGetName) or "",
            sysfs_address(pci.busId) if pci and pci.busId else "",
        )

    def _try(self, function: Callable[..., Any], *arguments: object) -> Any:
        try:
            return function(*arguments)
        except pynvml.NVMLError as error:
            self._errors.add(error.value)
        except UnicodeDecodeError:
            # Some drivers return a name that is not text.
            pass
        return None

    def _ask(self, function: Callable[..., Any], *arguments: object) -> Any:
        return self._try(function, self.handle, *arguments) if self.handle else None

    def _ask_either(self, newer: Callable[..., Any], older: Callable[..., Any], *arguments: object) -> Any:
        answer = self._ask(newer, *arguments)
        return self._ask(older, *arguments) if answer is None else answer

    def inforom_corrupt(self) -> bool | None:
        valid = self._ask(lambda handle: pynvml.nvmlDeviceValidateInforom(handle) is None)
        return False if valid else (pynvml.NVML_ERROR_CORRUPTED_INFOROM in self._errors or None)

    def read(self, inforom_corrupt: bool | None) -> Gpu:
        ask, ecc, clock = self._ask, pynvml.nvmlDeviceGetTotalEccErrors, pynvml.nvmlDeviceGetClockInfo
        corrected, uncorrected = pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED, pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED
        memory_temperature, recovery_action, limit_offset = self._fields()
        temperature = self._ask_either(
            pynvml.nvmlDeviceGetTemperatureV, pynvml.nvmlDeviceGetTemperature, pynvml.NVML_TEMPERATURE_GPU
        )
        memory = self._memory(self.handle) if self.handle else None
        rates = ask(pynvml.nvmlDeviceGetUtilizationRates)
        events = self._ask_either(
            pynvml.nvmlDeviceGetCurrentClocksEventReasons, pynvml.nvmlDeviceGetCurrentClocksThrottleReasons
        )
        rows = ask(pynvml.nvmlDeviceGetRemappedRows)
        mig_mode = _first(ask(pynvml.nvmlDeviceGetMigMode))
        return Gpu(
            self.identity,
            temperature=temperature,
            temperature_limit=self._temperature_limit(temperature, limit_offset),
            # Cards without the sensor report 0.
            memory_temperature=memory_temperature or None,
            memory_temperature_limit=self._threshold(pynvml.NVML_TEMPERATURE_THRESHOLD_MEM_MAX),
            utilization=rates.gpu if rates else None,
            memory_utilization=rates.memory if rates else None,
            encoder_utilization=_first(ask(pynvml.nvmlDeviceGetEncoderUtilization)),
            decoder_utilization=_first(ask(pynvml.nvmlDeviceGetDecoderUtilization)),
            memory=memory,
            power_watts=_thousandths(ask(pynvml.nvmlDeviceGetPowerUsage)),
            power_limit_watts=_thousandths(ask(pynvml.nvmlDeviceGetEnforcedPowerLimit)),
            energy_joules=_thousandths(ask(pynvml.nvmlDeviceGetTotalEnergyConsumption)),
            graphics_clock_mhz=ask(clock, pynvml.NVML_CLOCK_GRAPHICS),
            sm_clock_mhz=ask(clock, pynvml.NVML_CLOCK_SM),
            memory_clock_mhz=ask(clock, pynvml.NVML_CLOCK_MEM),
            fan_speed=ask(pynvml.nvmlDeviceGetFanSpeed),
            clock_events=None if events is None else ClockEvent(events),
            ecc_corrected=ask(ecc, corrected, pynvml.NVML_VOLATILE_ECC),
            ecc_uncorrected=ask(ecc, uncorrected, pynvml.NVML_VOLATILE_ECC),
            ecc_corrected_lifetime=ask(ecc, corrected, pynvml.NVML_AGGREGATE_ECC),
            ecc_uncorrected_lifetime=ask(ecc, uncorrected, pynvml.NVML_AGGREGATE_ECC),
            remapped_rows=RemappedRows(rows[0], rows[1], bool(rows[2]), bool(rows[3])) if rows else None,
            retired_pages=self._retired_pages(),
            sram_threshold_exceeded=self._sram_threshold_exceeded(),
            recovery_action=recovery_action,
            persistent=ask(lambda handle: bool(pynvml.nvmlDeviceGetPersistenceMode(handle))),
            pcie_replays=ask(pynvml.nvmlDeviceGetPcieReplayCounter),
            pcie_generation=ask(pynvml.nvmlDeviceGetCurrPcieLinkGeneration),
            pcie_width=ask(pynvml.nvmlDeviceGetCurrPcieLinkWidth),
            nvlinks=self._nvlinks(),
            mig_enabled=None if mig_mode is None else bool(mig_mode),
            mig_devices=self._mig_devices() if mig_mode else (),
            processes=self._processes(),
            # These two come last: they rest on the errors of all the calls above.
            inforom_corrupt=pynvml.NVML_ERROR_CORRUPTED_INFOROM in self._errors or inforom_corrupt,
            state=self._state(answered=temperature is not None or memory is not None),
        )

    def _state(self, answered: bool) -> GpuState:
        if pynvml.NVML_ERROR_GPU_IS_LOST in self._errors:
            return GpuState.LOST
        if pynvml.NVML_ERROR_RESET_REQUIRED in self._errors:
            return GpuState.RESET_REQUIRED
        if answered:
            return GpuState.OK
        return GpuState.NO_ACCESS if pynvml.NVML_ERROR_NO_PERMISSION in self._errors else GpuState.UNREADABLE

    def _fields(self) -> list[int | None]:
        values: list[int | None] = [None] * len(_FIELDS)
        for position, field in enumerate(self._ask(pynvml.nvmlDeviceGetFieldValues, _FIELDS) or ()):
            if field.nvmlReturn != pynvml.NVML_SUCCESS:
                self._errors.add(field.nvmlReturn)
            elif field.valueType in _UNION_MEMBERS:
                values[position] = int(getattr(field.value, _UNION_MEMBERS[field.valueType]))
        return values

    def _threshold(self, kind: int) -> int | None:
        return self._ask(pynvml.nvmlDeviceGetTemperatureThreshold, kind) or None

    def _temperature_limit(self, temperature: int | None, limit_offset: int | None) -> int | None:
        if limit := self._threshold(pynvml.NVML_TEMPERATURE_THRESHOLD_GPU_MAX):
            return limit
        # From Ada on, a card may tell only how many degrees are left, and the margin at which it is at its limit.
        margin: int | None = self._ask(pynvml.nvmlDeviceGetMarginTemperature)
        if temperature is None or margin is None or limit_offset is None:
            return None
        return temperature + margin - limit_offset

    def _memory(self, handle: Any) -> GpuMemory | None:
        if info := self._try(pynvml.nvmlDeviceGetMemoryInfo, handle, pynvml.nvmlMemory_v2):
            return GpuMemory(info.total, info.used, info.free, info.reserved)
        if info := self._try(pynvml.nvmlDeviceGetMemoryInfo, handle):
            return GpuMemory(info.total, info.used, info.free)
        return None

    def _retired_pages(self) -> RetiredPages | None:
        pages = pynvml.nvmlDeviceGetRetiredPages
        single = self._ask(pages, pynvml.NVML_PAGE_RETIREMENT_CAUSE_MULTIPLE_SINGLE_BIT_ECC_ERRORS)
        double = self._ask(pages, pynvml.NVML_PAGE_RETIREMENT_CAUSE_DOUBLE_BIT_ECC_ERROR)
        pending = self._ask(pynvml.nvmlDeviceGetRetiredPagesPendingStatus)
        return None if None in (single, double, pending) else RetiredPages(len(single), len(double), bool(pending))

    def _sram_threshold_exceeded(self) -> bool | None:
        status = pynvml.c_nvmlEccSramErrorStatus_v1_t()
        if self._ask(pynvml.nvmlDeviceGetSramEccErrorStatus, ctypes.byref(status)) is None:
            return None
        return bool(status.bThresholdExceeded)

    def _nvlinks(self) -> tuple[NvLink, ...]:
        counters = (
            pynvml.NVML_NVLINK_ERROR_DL_REPLAY,
            pynvml.NVML_NVLINK_ERROR_DL_RECOVERY,
            pynvml.NVML_NVLINK_ERROR_DL_CRC_FLIT,
        )
        return tuple(
            NvLink(link, bool(up), *(self._ask(pynvml.nvmlDeviceGetNvLinkErrorCounter, link, c) for c in counters))
            for link in range(pynvml.NVML_NVLINK_MAX_LINKS)
            if (up := self._ask(pynvml.nvmlDeviceGetNvLinkState, link)) is not None
        )

    def _mig_devices(self) -> tuple[MigDevice, ...]:
        slots = range(self._ask(pynvml.nvmlDeviceGetMaxMigDeviceCount) or 0)
        handles = [self._ask(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, slot) for slot in slots]
        return tuple(
            MigDevice(
                uuid,
                (self._try(pynvml.nvmlDeviceGetName, handle) or "").partition(" MIG ")[2],
                self._try(pynvml.nvmlDeviceGetGpuInstanceId, handle),
                self._try(pynvml.nvmlDeviceGetComputeInstanceId, handle),
                self._memory(handle),
            )
            for handle in handles
            if handle and (uuid := self._try(pynvml.nvmlDeviceGetUUID, handle))
        )

    def _processes(self) -> tuple[GpuProcess, ...] | None:
        lists = [self._ask_either(newer, older) for newer, older in _PROCESS_LISTS]
        # Without the compute list, a count from the other two would be too low.
        if lists[0] is None:
            return None
        memory: dict[int, int | None] = {}
        for entry in (entry for entries in lists for entry in entries or ()):
            # A process that both computes and draws is in two lists, with the same memory.
            if 0 < entry.pid <= _LARGEST_PID and memory.get(entry.pid) is None:
                memory[entry.pid] = entry.usedGpuMemory
        return tuple(GpuProcess(pid, used) for pid, used in memory.items())
