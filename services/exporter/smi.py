"""The back end that runs nvidia-smi. It sees no XIDs, MIG devices, energy, remapped rows or graphics processes."""

from __future__ import annotations

import re
import subprocess
import time
from collections import defaultdict
from dataclasses import replace

from ..gpus.readings import (
    ClockEvent,
    DriverState,
    Gpu,
    GpuIdentity,
    GpuMemory,
    GpuProcess,
    GpuState,
    Snapshot,
    sysfs_address,
)
from ..nvml.backend import kill

_MIB = 2**20
# One unknown field fails the whole query, so these are only ones that old drivers know too.
_WHOLE_NUMBERS = {
    "temperature": "temperature.gpu",
    "memory_temperature": "temperature.memory",
    "utilization": "utilization.gpu",
    "memory_utilization": "utilization.memory",
    "graphics_clock_mhz": "clocks.gr",
    "sm_clock_mhz": "clocks.sm",
    "memory_clock_mhz": "clocks.mem",
    "fan_speed": "fan.speed",
    "ecc_corrected": "ecc.errors.corrected.volatile.total",
    "ecc_uncorrected": "ecc.errors.uncorrected.volatile.total",
    "ecc_corrected_lifetime": "ecc.errors.corrected.aggregate.total",
    "ecc_uncorrected_lifetime": "ecc.errors.uncorrected.aggregate.total",
    "pcie_generation": "pcie.link.gen.current",
    "pcie_width": "pcie.link.width.current",
}
_MEMORY = ("memory.total", "memory.used", "memory.free")
_THROTTLING = "clocks_throttle_reasons.active"
# The name is last, because it may hold a comma.
_GPU_FIELDS = (
    *("index", "uuid", "pci.bus_id", "driver_version", "power.draw", "enforced.power.limit", _THROTTLING),
    *_MEMORY,
    *_WHOLE_NUMBERS.values(),
    "name",
)
_PROCESS_FIELDS = ("gpu_uuid", "pid", "used_memory")
# By exit status.
_TROUBLE = {4: DriverState.NO_ACCESS, 9: DriverState.ABSENT, 12: DriverState.NO_ACCESS, 18: DriverState.ABSENT}
_NO_HANDLE = "Unable to determine the device handle for GPU"
# Newer drivers go on with "1: 0000:02:00.0: ", older ones with the address alone.
_LOST_INDEX = re.compile(rf"^{_NO_HANDLE}(\d+): ", re.MULTILINE)
_MOST_GPUS = 32
_STATE_CELLS = {"[GPU is lost]": GpuState.LOST, "[GPU requires reset]": GpuState.RESET_REQUIRED}

Row = dict[str, str]


def _rows(output: str, fields: tuple[str, ...]) -> list[Row]:
    """Complaints about a broken GPU come between the rows of the others."""
    lines = [[cell.strip() for cell in line.split(",", len(fields) - 1)] for line in output.splitlines()]
    return [dict(zip(fields, cells, strict=True)) for cells in lines if len(cells) == len(fields)]


def _whole(cell: str, unit: int = 1) -> int | None:
    """None for N/A, [N/A], [Not Supported] and any other text in place of a number."""
    return int(cell) * unit if cell.isdecimal() else None


def _decimal(cell: str) -> float | None:
    return float(cell) if re.fullmatch(r"\d+(\.\d+)?", cell) else None


def _gpu(row: Row, processes: tuple[GpuProcess, ...] | None) -> Gpu:
    total, used, free = (_whole(row[field], _MIB) for field in _MEMORY)
    memory = None if total is None or used is None or free is None else GpuMemory(total, used, free)
    numbers = {name: _whole(row[field]) for name, field in _WHOLE_NUMBERS.items()}
    numbers["memory_temperature"] = numbers["memory_temperature"] or None
    state = GpuState.UNREADABLE if memory is None and numbers["temperature"] is None else GpuState.OK
    state = next((told for cell, told in _STATE_CELLS.items() if cell in row.values()), state)
    address = sysfs_address(row["pci.bus_id"]) if re.match(r"[0-9A-F]+:", row["pci.bus_id"]) else ""
    return Gpu(
        GpuIdentity(int(row["index"]), row["uuid"] if row["uuid"].startswith("GPU-") else "", row["name"], address),
        state,
        memory=memory,
        power_watts=_decimal(row["power.draw"]),
        power_limit_watts=_decimal(row["enforced.power.limit"]),
        clock_events=ClockEvent(int(row[_THROTTLING], 16)) if re.fullmatch(r"0x[0-9A-F]+", row[_THROTTLING]) else None,
        processes=processes,
        **numbers,  # type: ignore[arg-type]
    )


def parse(gpu_output: str, process_output: str | None) -> Snapshot:
    by_uuid: defaultdict[str, dict[int, GpuProcess]] = defaultdict(dict)
    for row in _rows(process_output or "", _PROCESS_FIELDS):
        if pid := _whole(row["pid"]):
            by_uuid[row["gpu_uuid"]][pid] = GpuProcess(pid, _whole(row["used_memory"], _MIB))
    rows = [row for row in _rows(gpu_output, _GPU_FIELDS) if row["index"].isdecimal()]
    gpus = [_gpu(row, None if process_output is None else tuple(by_uuid[row["uuid"]].values())) for row in rows]
    gpus += [Gpu(GpuIdentity(int(index)), GpuState.LOST) for index in _LOST_INDEX.findall(gpu_output)]
    return Snapshot(DriverState.OK, gpus=tuple(gpus), driver_version=rows[0]["driver_version"] if rows else "")


class SmiBackend:
    def __init__(self, program: str, interval: float, timeout: float) -> None:
        self.interval = interval
        self._program = program
        self._timeout = timeout
        self._due = 0.0
        self._process: subprocess.Popen[bytes] | None = None

    def poll(self, wait: float) -> Snapshot | None:
        started = time.monotonic()
        if started < self._due or self._stuck():
            time.sleep(min(wait, self._due - started) if started < self._due else wait)
            return None
        self._due = started + self.interval
        try:
            return self._collect(started)
        except subprocess.TimeoutExpired:
            return Snapshot(DriverState.HUNG, f"{self._program} gave no answer within {self._timeout:g} s.")
        except OSError as error:
            return Snapshot(DriverState.NO_ACCESS, f"Could not run {self._program}: {error.strerror}.")

    def release(self) -> bool:
        self._due = 0.0
        return not self._stuck()

    def _stuck(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def _collect(self, started: float) -> Snapshot:
        status, gpu_output = self._query("gpu", _GPU_FIELDS, started)
        if not parse(gpu_output, None).gpus:
            if _NO_HANDLE in gpu_output and (snapshot := self._collect_singly(started)).gpus:
                return snapshot
            said = gpu_output.strip().partition("\n")[0][:200]
            state = DriverState.CRASHED if status < 0 else _TROUBLE.get(status, DriverState.FAILED)
            return Snapshot(state, f"{self._program} listed no GPU and ended with status {status}. {said}")
        process_status, process_output = self._query("compute-apps", _PROCESS_FIELDS, started)
        # With one GPU broken, both queries fail alike and still answer for the others.
        snapshot = parse(gpu_output, process_output if process_status in (0, status) else None)
        return replace(snapshot, duration=time.monotonic() - started)

    def _collect_singly(self, started: float) -> Snapshot:
        """With one GPU lost, an older nvidia-smi reports the others only when asked for each one alone."""
        gpu_output = process_output = ""
        for index in range(_MOST_GPUS):
            status, output = self._query("gpu", _GPU_FIELDS, started, f"--id={index}")
            if _NO_HANDLE in output:
                gpu_output += f"{_NO_HANDLE}{index}: \n"
            elif status == 0:
                gpu_output += output
                process_output += self._query("compute-apps", _PROCESS_FIELDS, started, f"--id={index}")[1]
            else:
                break
        snapshot = parse(gpu_output, process_output)
        # If none answers, the complaints do not even tell how many there are.
        return replace(
            snapshot, gpus=snapshot.gpus if snapshot.driver_version else (), duration=time.monotonic() - started
        )

    def _query(self, subject: str, fields: tuple[str, ...], started: float, *flags: str) -> tuple[int, str]:
        # subprocess.run would wait for ever on a process that outlives SIGKILL.
        process = self._process = subprocess.Popen(
            [self._program, f"--query-{subject}={','.join(fields)}", "--format=csv,noheader,nounits", *flags],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        try:
            output = process.communicate(timeout=started + self._timeout - time.monotonic())[0]
        except subprocess.TimeoutExpired:
            kill(process)
            raise
        finally:
            if process.stdout:
                process.stdout.close()
        return process.returncode, output.decode(errors="replace")
