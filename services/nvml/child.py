"""The one process that loads NVML. It collects, listens for XIDs in between, and leaves when its pipe closes."""

from __future__ import annotations

import ctypes
import os
import signal
import sys
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import pynvml

from ...plugins.module_utils.driver_faults import NOT_LOADED
from ..gpus.readings import VERSION_MISMATCH, DriverState, Gpu, GpuIdentity, GpuState, Snapshot, XidEvent
from .device import Device
from .messages import HEARTBEAT, ChildConfig, Progress

# Validating the InfoROM reads flash.
_INFOROM_PERIOD = 6 * 3600

_DRIVER_TROUBLE = {
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED: (DriverState.ABSENT, f"{NOT_LOADED}."),
    pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: (DriverState.ABSENT, VERSION_MISMATCH),
    pynvml.NVML_ERROR_LIBRARY_NOT_FOUND: (
        DriverState.NO_ACCESS,
        "libnvidia-ml.so.1 was not found. A pod needs NVIDIA's container runtime: check its runtime class.",
    ),
    pynvml.NVML_ERROR_NO_PERMISSION: (DriverState.NO_ACCESS, "This user may not open /dev/nvidia*."),
}


def _driver_trouble(error: Any) -> Snapshot:
    if error.value in _DRIVER_TROUBLE:
        return Snapshot(*_DRIVER_TROUBLE[error.value])
    if _cut_off():
        return Snapshot(DriverState.NO_ACCESS, "This container has lost access to /dev/nvidia*. Restart it.")
    return Snapshot(DriverState.FAILED, f"NVML failed with error {error.value}: {error}.")


def _cut_off() -> bool:
    """`systemctl daemon-reload` can take the devices from a running container. NVML then says only "unknown error"."""
    try:
        os.close(os.open("/dev/nvidiactl", os.O_RDONLY))
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


def _address(handle: Any) -> int | None:
    return ctypes.cast(handle, ctypes.c_void_p).value


class Session:
    def __init__(self, pipe: Connection, config: ChildConfig) -> None:
        self._pipe = pipe
        self._config = config
        self._registered: dict[int | None, GpuIdentity] = {}
        self._inforom: dict[int, tuple[float, bool | None]] = {}
        self._devices: dict[int, Device] = {}
        self._count = 0
        self._version = pynvml.nvmlSystemGetDriverVersion()
        self._events = None
        with suppress(pynvml.NVMLError):
            self._events = pynvml.nvmlEventSetCreate()

    def run(self) -> None:
        try:
            while True:
                due = time.monotonic() + self._config.interval
                self._pipe.send(self.collect())
                self._listen(due)
        finally:
            if self._events:
                with suppress(pynvml.NVMLError):
                    pynvml.nvmlEventSetFree(self._events)

    def collect(self) -> Snapshot:
        started = time.monotonic()
        if (count := pynvml.nvmlDeviceGetCount()) != self._count:
            # The indexes may have moved.
            self._devices, self._count = {}, count
        gpus = tuple(self._read(index) for index in range(count))
        if any(gpu.state is GpuState.UNREADABLE for gpu in gpus) and _cut_off():
            raise pynvml.NVMLError(pynvml.NVML_ERROR_UNKNOWN)
        return Snapshot(DriverState.OK, gpus=gpus, driver_version=self._version, duration=time.monotonic() - started)

    def _read(self, index: int) -> Gpu:
        if time.monotonic() < self._config.avoid_until.get(index, 0):
            return Gpu(GpuIdentity(index), GpuState.STUCK)
        self._pipe.send(Progress(index))
        device = self._devices.pop(index, None) or Device(index)
        if device.identity.uuid:
            self._register(device)
        gpu = device.read(self._inforom_corrupt(device))
        # What a GPU in trouble said about itself is not kept.
        if gpu.state is GpuState.OK and gpu.identity.uuid:
            self._devices[index] = device
        return gpu

    def _register(self, device: Device) -> None:
        if self._events and _address(device.handle) not in self._registered and device.listen_for_xids(self._events):
            self._registered[_address(device.handle)] = device.identity

    def _inforom_corrupt(self, device: Device) -> bool | None:
        index = device.identity.index
        due, corrupt = self._inforom.get(index, (0.0, None))
        if self._config.validate_inforom and time.monotonic() >= due:
            corrupt = device.inforom_corrupt()
            self._inforom[index] = (time.monotonic() + _INFOROM_PERIOD, corrupt)
        return corrupt

    def _listen(self, until: float) -> None:
        """Waits at least once, so that collections slower than the interval do not keep XIDs out."""
        while True:
            wait = min(HEARTBEAT, max(0.0, until - time.monotonic()))
            event = self._next_xid(wait)
            self._pipe.send(event or Progress())
            if time.monotonic() >= until + (HEARTBEAT if event else 0):
                return

    def _next_xid(self, wait: float) -> XidEvent | None:
        if not self._registered:
            time.sleep(wait)
            return None
        try:
            event = pynvml.nvmlEventSetWait(self._events, int(wait * 1000) + 1)
        except pynvml.NVMLError as error:
            # With a lost GPU in the set, the wait fails at once.
            if error.value != pynvml.NVML_ERROR_TIMEOUT:
                time.sleep(wait)
            return None
        gpu = self._registered.get(_address(event.device))
        return XidEvent(gpu, event.eventData) if gpu else None


def main() -> None:
    # A service manager signals every process of ours at once. The parent ends this one, after NVML is shut down.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with Connection(int(sys.argv[1])) as pipe, suppress(ConnectionError, EOFError):
        config = pipe.recv()
        try:
            pynvml.nvmlInit()
            pipe.send(Progress())
            Session(pipe, config).run()
        except pynvml.NVMLError as error:
            pipe.send(_driver_trouble(error))
        finally:
            with suppress(pynvml.NVMLError):
                pynvml.nvmlShutdown()


if __name__ == "__main__":
    main()
