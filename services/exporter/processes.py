"""Who a process on a GPU is. A command line can hold secrets, so none is ever read."""

from __future__ import annotations

import os
import pwd
import re
import time
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from ..drm.files import names_in, read_bytes, read_text
from ..gpus.readings import Gpu, GpuProcess
from .exposition import labels

_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_PAGES_OF_RAM = os.sysconf("SC_PHYS_PAGES")
_CONTAINER_ID = re.compile(r"[0-9a-f]{64}")
_LOG_LINK = re.compile(r"([^_]+)_([^_]+)_(.+)-([0-9a-f]{64})\.log")
_USER_ID = re.compile(r"\nUid:\s+\d+\s+(\d{1,10})\b", re.ASCII)


class Container(NamedTuple):
    namespace: str = ""
    pod: str = ""
    container: str = ""


class User(NamedTuple):
    """A process on one GPU."""

    gpu: Gpu
    process: GpuProcess
    container: Container


@lru_cache(maxsize=1024)
def _user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


@lru_cache(maxsize=1024)
def _process_labels(pid: int, user: str, command: str) -> str:
    return labels(pid=str(pid), user=user, command=command)


@lru_cache(maxsize=1)
def _by_id(log_links: tuple[str, ...]) -> dict[str, Container]:
    return {link[4]: Container(link[2], link[1], link[3]) for link in map(_LOG_LINK.fullmatch, log_links) if link}


def _command(folder: str, status: str) -> str:
    try:
        return read_bytes(f"{folder}/comm").decode(errors="replace").rstrip("\0").removesuffix("\n")
    except OSError:
        # A copy of /proc may hold only some of a process's files.
        in_stat = read_text(f"{folder}/stat").partition("(")[2].rpartition(")")[0]
        return in_stat or status.partition("\n")[0].partition("Name:")[2].strip() or "unknown"


class Host:
    """The machine's processes, for one collection. One may have ended, or be in a PID namespace that we cannot see."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._proc = str(root / "proc")
        self._is_live = self._proc == "/proc"
        self._described: dict[int, tuple[str, str]] = {}

    def users(self, gpus: Sequence[Gpu]) -> list[User]:
        """Those with the most memory come first."""
        users = [User(gpu, one, self._container(one.pid)) for gpu in gpus for one in gpu.processes or ()]
        return sorted(users, key=lambda one: -(one.process.memory_bytes or 0) - (one.process.system_memory_bytes or 0))

    def labels(self, pid: int) -> str:
        return self._describe(pid)[1]

    def command(self, pid: int) -> str:
        return self._describe(pid)[0]

    def cpu_and_memory_percent(self, pid: int) -> tuple[float | None, float | None]:
        # A process chooses its own name, brackets included. The fields are numbered as in proc(5).
        fields = dict(enumerate(read_text(f"{self._proc}/{pid}/stat").rpartition(")")[2].split(), start=3))
        if not self._is_live or 24 not in fields:
            return None, None
        age = time.clock_gettime(time.CLOCK_BOOTTIME) * _TICKS_PER_SECOND - int(fields[22])
        cpu_percent = 100 * (int(fields[14]) + int(fields[15])) / age if age > 0 else None
        return cpu_percent, 100 * int(fields[24]) / _PAGES_OF_RAM

    def _describe(self, pid: int) -> tuple[str, str]:
        if pid not in self._described:
            folder = f"{self._proc}/{pid}"
            status = read_text(f"{folder}/status")
            command = _command(folder, status)
            uid = _USER_ID.search(status)
            # Our /etc/passwd says nothing about another machine's users.
            user = "unknown" if not uid else _user_name(int(uid[1])) if self._is_live else uid[1]
            self._described[pid] = (command, _process_labels(pid, user, command))
        return self._described[pid]

    def _container(self, pid: int) -> Container:
        ids = _CONTAINER_ID.findall(read_text(f"{self._proc}/{pid}/cgroup")) if self._containers else ()
        return next((self._containers[one] for one in ids if one in self._containers), Container())

    @cached_property
    def _containers(self) -> dict[str, Container]:
        """By ID. The kubelet names a link after each container, and the logs that they point to are elsewhere."""
        return _by_id(tuple(names_in(str(self._root / "var/log/containers"))))
