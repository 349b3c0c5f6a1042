"""The series of the processes on the GPUs. A command line can hold secrets, so none is ever read."""

from __future__ import annotations

import os
import pwd
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from ..gpus.readings import Gpu
from .exposition import Exposition, Family, gpu_labels, printable

_MEMORY = Family("nvidia_gpu_process_memory_bytes", "GPU memory that a process holds.")
_OMITTED = Family("nvidia_gpu_exporter_omitted_processes", "Processes left without series by --max-processes.")
_LATER_MEMORY = Family("nvidia_gpu_process_gpu_memory_bytes", f"The same as {_MEMORY.name}.")
_LATER_CPU = Family("nvidia_gpu_process_cpu_percent", "CPU time of a process as a share of its age, as in ps.")
_LATER_RAM = Family("nvidia_gpu_process_memory_percent", "Share of the machine's RAM that a process holds.")

_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_PAGES_OF_RAM = os.sysconf("SC_PHYS_PAGES")


@dataclass(frozen=True)
class HostProcess:
    user: str = "unknown"
    command: str = "unknown"
    cpu_percent: float | None = None
    memory_percent: float | None = None


@lru_cache(maxsize=1024)
def _user_name(uid: int) -> str:
    try:
        return printable(pwd.getpwuid(uid).pw_name)
    except KeyError:
        return str(uid)


def describe(pid: int) -> HostProcess:
    try:
        stat = Path(f"/proc/{pid}/stat").read_bytes()
        status = Path(f"/proc/{pid}/status").read_bytes()
    except OSError:
        # It has ended, or lives in a PID namespace that we cannot see.
        return HostProcess()
    # A process chooses its own name, brackets included. The fields are numbered as in proc(5).
    name, rest = stat.partition(b"(")[2].rsplit(b")", 1)
    fields = dict(enumerate(rest.split(), start=3))
    cpu_ticks, born, resident_pages = int(fields[14]) + int(fields[15]), int(fields[22]), int(fields[24])
    age = time.clock_gettime(time.CLOCK_BOOTTIME) * _TICKS_PER_SECOND - born
    return HostProcess(
        user=_user_name(int(status.partition(b"\nUid:")[2].split(None, 2)[1])),
        command=printable(name.decode(errors="replace")),
        cpu_percent=100 * cpu_ticks / age if age > 0 else None,
        memory_percent=100 * resident_pages / _PAGES_OF_RAM,
    )


def add_processes(page: Exposition, gpus: Sequence[Gpu], limit: int, *, later_names: bool) -> None:
    users = [(gpu_labels(gpu.identity), process) for gpu in gpus for process in gpu.processes or ()]
    users.sort(key=lambda user: user[1].memory_bytes or 0, reverse=True)
    page.add(_OMITTED, len(users[limit:]))
    for gpu, process in users[:limit]:
        host = describe(process.pid)
        labels = {**gpu, "pid": str(process.pid), "user": host.user, "command": host.command}
        page.add(_MEMORY, process.memory_bytes, labels)
        if later_names:
            page.add(_LATER_MEMORY, process.memory_bytes, labels, process_name=host.command)
            page.add(_LATER_CPU, host.cpu_percent, labels, process_name=host.command)
            page.add(_LATER_RAM, host.memory_percent, labels, process_name=host.command)
