"""NVML in one child process with a deadline. A call into a wedged driver may never return, nor be killable."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path

from ..gpus.readings import DriverState, Snapshot, XidEvent
from .messages import HEARTBEAT, ChildConfig, Progress

# Without persistence mode, the first client waits while the driver brings up each GPU in turn.
_TIMEOUTS_TO_LOAD = 6
_KILL_GRACE = 0.5


def count_bound_gpus(root: Path = Path("/")) -> int:
    """How many PCI devices the kernel has given to the driver, whether or not NVML lists them."""
    return len(list(root.glob("sys/bus/pci/drivers/nvidia/*:*:*")))


def has_ended(process: subprocess.Popen[bytes], wait: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(wait)
    return process.returncode is not None


def kill(process: subprocess.Popen[bytes]) -> bool:
    """False if it outlives SIGKILL, as a process does inside a wedged driver."""
    process.kill()
    return has_ended(process, _KILL_GRACE)


class _Child:
    def __init__(self, config: ChildConfig) -> None:
        self.pipe, theirs = Pipe()
        with theirs:
            self.pipe.send(config)
            self.process = subprocess.Popen(
                [sys.executable, "-m", f"{__package__}.child", str(theirs.fileno())],
                env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                # Ctrl-C reaches only us, and we end the child in good order.
                start_new_session=True,
            )
        self.heard_at = time.monotonic()
        self.loaded = False
        self.gpu_index: int | None = None

    def end(self, grace: float) -> bool:
        # At the end of its pipe the child shuts NVML down and leaves.
        self.pipe.close()
        return has_ended(self.process, grace) or kill(self.process)


class NvmlBackend:
    """`timeout` is how long reading one GPU, or letting go of the driver, may take."""

    def __init__(self, interval: float, timeout: float, *, validate_inforom: bool = False) -> None:
        self.interval = interval
        self._timeout = timeout
        self._validate_inforom = validate_inforom
        self._child: _Child | None = None
        self._stuck: _Child | None = None
        self._start_at = 0.0
        self._avoid_until: dict[int, float] = {}

    def poll(self, wait: float) -> Snapshot | XidEvent | None:
        if self._child:
            return self._listen(self._child, wait)
        if self._still_stuck() or time.monotonic() < self._start_at:
            time.sleep(wait)
            return None
        try:
            self._child = _Child(ChildConfig(self.interval, self._validate_inforom, self._avoid_until))
        except OSError as error:
            self._start_at = time.monotonic() + self.interval
            return Snapshot(DriverState.CRASHED, f"Could not start the NVML process: {error}")
        return None

    def release(self) -> bool:
        self._retire(self._timeout)
        self._start_at = 0.0
        self._avoid_until.clear()
        return not self._still_stuck()

    def _listen(self, child: _Child, wait: float) -> Snapshot | XidEvent | None:
        try:
            message: Progress | Snapshot | XidEvent | None = child.pipe.recv() if child.pipe.poll(wait) else None
        except (EOFError, OSError):
            self._abandon(child, _KILL_GRACE)
            return Snapshot(
                DriverState.CRASHED, f"The NVML process ended with {_exit_cause(child.process.returncode)}."
            )
        if message is None:
            patience = self._timeout * (1 if child.loaded else _TIMEOUTS_TO_LOAD)
            if time.monotonic() - child.heard_at <= patience + HEARTBEAT:
                return None
            self._abandon(child, 0)
            return Snapshot(DriverState.HUNG, f"NVML gave no answer within {patience:g} s.")
        child.heard_at, child.loaded = time.monotonic(), True
        if isinstance(message, Progress):
            child.gpu_index = message.gpu_index
            return None
        child.gpu_index = None
        if isinstance(message, Snapshot) and message.driver is not DriverState.OK:
            # A library once loaded stays loaded, so only a new process sees a new driver.
            self._retire(self._timeout)
        return message

    def _abandon(self, child: _Child, grace: float) -> None:
        self._retire(grace)
        if child.gpu_index is not None:
            # Long enough that the other GPUs are read most of the time.
            self._avoid_until[child.gpu_index] = time.monotonic() + max(10 * self.interval, 5 * self._timeout)

    def _retire(self, grace: float) -> None:
        if self._child and not self._child.end(grace):
            self._stuck = self._child
        self._child = None
        self._start_at = time.monotonic() + self.interval

    def _still_stuck(self) -> bool:
        if self._stuck and self._stuck.process.poll() is not None:
            self._stuck = None
        return self._stuck is not None


def _exit_cause(status: int | None) -> str:
    return f"signal {-status} ({signal.strsignal(-status)})" if status and status < 0 else f"status {status}"
