"""Reads one GPU through the `pynvml` binding. Only the child imports this."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import partial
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

_LIMIT_OFFSET = pynvml.NVML_FI_DEV_TEMPERATURE_GPU_MAX_TLIMIT
_FIELDS = (pynvml.NVML_FI_DEV_MEMORY_TEMP, pynvml.NVML_FI_DEV_GET_GPU_RECOVERY_ACTION, _LIMIT_OFFSET)
_UNION_MEMBERS = dict(enumerate(("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal", "usVal")))
_PROCESS_LISTS = (
    (pynvml.nvmlDeviceGetComputeRunningProcesses_v3, pynvml.nvmlDeviceGetComputeRunningProcesses_v2),
    (pynvml.nvmlDeviceGetGraphicsRunningProcesses_v3, pynvml.nvmlDeviceGetGraphicsRunningProcesses_v2),
    (pynvml.nvmlDeviceGetMPSComputeRunningProcesses_v3, pynvml.nvmlDeviceGetMPSComputeRunningProcesses_v2),
)
_MIG_CONSTANTS = (pynvml.nvmlDeviceGetName, pynvml.nvmlDeviceGetGpuInstanceId, pynvml.nvmlDeviceGetComputeInstanceId)
# Linux's limit. Early 535 drivers changed the size of a list entry, which garbles all but the first.
_LARGEST_PID = 2**22
# These answers hold for as long as the card keeps its MIG devices and links.
_UNSUPPORTED = (
    pynvml.NVML_ERROR_NOT_SUPPORTED,
    pynvml.NVML_ERROR_FUNCTION_NOT_FOUND,
    pynvml.NVML_ERROR_ARGUMENT_VERSION_MISMATCH,
    pynvml.NVML_ERROR_DEPRECATED,
    pynvml.NVML_ERROR_INVALID_ARGUMENT,
)


def _inforom_is_valid(handle: Any) -> bool:
    return pynvml.nvmlDeviceValidateInforom(handle) is None


def _sram_threshold_exceeded(handle: Any) -> bool:
    status = pynvml.c_nvmlEccSramErrorStatus_v1_t()
    pynvml.nvmlDeviceGetSramEccErrorStatus(handle, ctypes.byref(status))
    return bool(status.bThresholdExceeded)


def _thousandths(value: int | None) -> float | None:
    return None if value is None else value / 1000


def _first(pair: list[int] | None) -> int | None:
    return None if pair is None else pair[0]


class Device:
    """A call that fails gives None. The errors seen on the way decide the GPU's state.

    It lasts from one collection to the next, so it asks for a constant once, and once for what the card lacks.
    """

    def __init__(self, index: int) -> None:
        self._errors: set[int] = set()
        self._answered: set[object] = set()
        self._unsupported: set[object] = set()
        self._constants: dict[object, Any] = {}
        self._shape: object = None
        self.handle = self._try(pynvml.nvmlDeviceGetHandleByIndex, index)
        pci = self._ask(pynvml.nvmlDeviceGetPciInfo)
        self.identity = GpuIdentity(
            index,
            self._ask(pynvml.nvmlDeviceGetUUID) or "",
            self._ask(pynvml.nvmlDeviceGetName) or "",
            sysfs_address(pci.busId) if pci and pci.busId else "",
        )

    def _try(self, function: Callable[..., Any], *arguments: object, key: object = None) -> Any:
        """With a `key`, a call that the card does not support is not made again."""
        if key in self._unsupported:
            return None
        try:
            answer = function(*arguments)
            self._answered.add(key)
            return answer
        except pynvml.NVMLError as error:
            self._note(error.value, key)
        except UnicodeDecodeError:
            # Some drivers return a name that is not text.
            pass
        return None

    def _note(self, error: int, key: object) -> None:
        self._errors.add(error)
        if error in _UNSUPPORTED and key is not None and key not in self._answered:
            self._unsupported.add(key)

    def _ask(self, function: Callable[..., Any], *arguments: object) -> Any:
        return self._try(function, self.handle, *arguments, key=(function, arguments)) if self.handle else None

    def _once(self, key: object, ask: Callable[[], Any]) -> Any:
        if self._constants.get(key) is None:
            self._constants[key] = ask()
        return self._constants[key]

    def _ask_either(self, newer: Callable[..., Any], older: Callable[..., Any], *arguments: object) -> Any:
        answer = self._ask(newer, *arguments)
        return self._ask(older, *arguments) if answer is None else answer

    def listen_for_xids(self, events: Any) -> bool:
        kind = pynvml.nvmlEventTypeXidCriticalError
        self._try(pynvml.nvmlDeviceRegisterEvents, self.handle, kind, events, key="events")
        return "events" in self._answered

    def inforom_corrupt(self) -> bool | None:
        valid = self._ask(_inforom_is_valid)
        return False if valid else (pynvml.NVML_ERROR_CORRUPTED_INFOROM in self._errors or None)

    def read(self, inforom_corrupt: bool | None) -> Gpu:
        gpu = self._read(inforom_corrupt)
        self._errors = set()
        shape = (gpu.mig_enabled, [one.uuid for one in gpu.mig_devices], [link.up for link in gpu.nvlinks])
        if self._shape not in (None, shape):
            self._unsupported.clear()
            self._answered.clear()
            self._constants.clear()
        self._shape = shape
        return gpu

    def _read(self, inforom_corrupt: bool | None) -> Gpu:
        ask, ecc, clock = self._ask, pynvml.nvmlDeviceGetTotalEccErrors, pynvml.nvmlDeviceGetClockInfo
        corrected, uncorrected = pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED, pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED
        memory_temperature, recovery_action, limit_offset = self._fields()
        temperature = self._ask_either(
            pynvml.nvmlDeviceGetTemperatureV, pynvml.nvmlDeviceGetTemperature, pynvml.NVML_TEMPERATURE_GPU
        )
        memory = self._memory(self.handle, self.identity.uuid) if self.handle else None
        rates = ask(pynvml.nvmlDeviceGetUtilizationRates)
        events = self._ask_either(
            pynvml.nvmlDeviceGetCurrentClocksEventReasons, pynvml.nvmlDeviceGetCurrentClocksThrottleReasons
        )
        rows = ask(pynvml.nvmlDeviceGetRemappedRows)
        mig_mode = _first(ask(pynvml.nvmlDeviceGetMigMode))
        persistent = ask(pynvml.nvmlDeviceGetPersistenceMode)
        return Gpu(
            self.identity,
            temperature=temperature,
            temperature_limit=self._once("limit", lambda: self._temperature_limit(temperature, limit_offset)),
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
            sram_threshold_exceeded=ask(_sram_threshold_exceeded),
            recovery_action=recovery_action,
            persistent=None if persistent is None else bool(persistent),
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
        wanted = [one for one in _FIELDS if one not in self._unsupported and one not in self._constants]
        values = {_LIMIT_OFFSET: self._constants.get(_LIMIT_OFFSET)}
        answers = self._ask(pynvml.nvmlDeviceGetFieldValues, tuple(wanted)) if wanted else None
        for number, field in zip(wanted, answers or (), strict=False):
            if field.nvmlReturn != pynvml.NVML_SUCCESS:
                self._note(field.nvmlReturn, number)
            elif field.valueType in _UNION_MEMBERS:
                self._answered.add(number)
                values[number] = int(getattr(field.value, _UNION_MEMBERS[field.valueType]))
        if values[_LIMIT_OFFSET] is not None:
            self._constants[_LIMIT_OFFSET] = values[_LIMIT_OFFSET]
        return [values.get(number) for number in _FIELDS]

    def _threshold(self, kind: int) -> int | None:
        return (
            self._once(("threshold", kind), lambda: self._ask(pynvml.nvmlDeviceGetTemperatureThreshold, kind)) or None
        )

    def _temperature_limit(self, temperature: int | None, limit_offset: int | None) -> int | None:
        if limit := self._threshold(pynvml.NVML_TEMPERATURE_THRESHOLD_GPU_MAX):
            return limit
        # From Ada on, a card may tell only how many degrees are left, and the margin at which it is at its limit.
        if temperature is None or limit_offset is None:
            return None
        margin: int | None = self._ask(pynvml.nvmlDeviceGetMarginTemperature)
        return None if margin is None else temperature + margin - limit_offset

    def _memory(self, handle: Any, uuid: str) -> GpuMemory | None:
        if info := self._try(pynvml.nvmlDeviceGetMemoryInfo, handle, pynvml.nvmlMemory_v2, key=(uuid, "memory v2")):
            return GpuMemory(info.total, info.used, info.free, info.reserved)
        if info := self._try(pynvml.nvmlDeviceGetMemoryInfo, handle, key=(uuid, "memory")):
            return GpuMemory(info.total, info.used, info.free)
        return None

    def _retired_pages(self) -> RetiredPages | None:
        pages = pynvml.nvmlDeviceGetRetiredPages
        single = self._ask(pages, pynvml.NVML_PAGE_RETIREMENT_CAUSE_MULTIPLE_SINGLE_BIT_ECC_ERRORS)
        double = self._ask(pages, pynvml.NVML_PAGE_RETIREMENT_CAUSE_DOUBLE_BIT_ECC_ERROR)
        pending = self._ask(pynvml.nvmlDeviceGetRetiredPagesPendingStatus)
        return None if None in (single, double, pending) else RetiredPages(len(single), len(double), bool(pending))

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
        slots = range(self._once("slots", lambda: self._ask(pynvml.nvmlDeviceGetMaxMigDeviceCount)) or 0)
        handles = [self._ask(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, slot) for slot in slots]
        # A slot may hold another device than last time, which only the UUID tells.
        return tuple(
            self._mig_device(handle, uuid)
            for handle in handles
            if handle and (uuid := self._try(pynvml.nvmlDeviceGetUUID, handle))
        )

    def _mig_device(self, handle: Any, uuid: str) -> MigDevice:
        name, gpu_instance, compute_instance = (
            self._once((uuid, function), partial(self._try, function, handle, key=(uuid, function)))
            for function in _MIG_CONSTANTS
        )
        profile = (name or "").partition(" MIG ")[2]
        return MigDevice(uuid, profile, gpu_instance, compute_instance, self._memory(handle, uuid))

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
