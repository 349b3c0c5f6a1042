"""The host's own processes, as /proc shows them."""

from __future__ import annotations

import contextlib
import os
import re
import signal
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from .files import GUARD

_GPU_DEVICES = ("/dev/nvidia", "/dev/kfd", "/dev/dri/")
_KERNEL_THREAD_FLAG = 0x200000
_NO_LOGIN = str(2**32 - 1)


class Login(NamedTuple):
    uid: int
    number: str


@dataclass(frozen=True, order=True)
class Process:
    """A snapshot of one process.

    What is slow to read is read once: a job may have thousands of workers and open files.
    """

    pid: int
    parent: int
    name: str
    folder: Path
    cgroup: str
    """Its place among systemd's units."""
    has_terminal: bool
    has_ended: bool
    is_kernel: bool
    cpu_ticks: int
    """With those of its children that have ended."""
    started: int

    @cached_property
    def open_files(self) -> list[tuple[str, str]]:
        """Each descriptor's number and target."""
        found = []
        with contextlib.suppress(OSError), os.scandir(self.folder / "fd") as links:
            for link in links:
                with contextlib.suppress(OSError):
                    found.append((link.name, os.readlink(link)))  # noqa: PTH115 - a Path for each is slow
        return found

    def title(self) -> str:
        return " ".join(self.arguments).strip()

    @cached_property
    def arguments(self) -> list[str]:
        """Empty for one that has a GPU open: the read needs a lock that the driver of a dead GPU may hold for ever."""
        if any(target.startswith(_GPU_DEVICES) for _, target in self.open_files):
            return []
        return self._read("cmdline").rstrip("\0").split("\0")

    def uid(self) -> int:
        found = re.search(r"^Uid:\s*(\d+)", self._read("status"), re.MULTILINE)
        return int(found[1]) if found else 0

    def login(self) -> Login | None:
        """The login that it descends from, as the kernel's audit system recorded it."""
        uid = self._read("loginuid").strip()
        return Login(int(uid), self._read("sessionid")) if uid not in ("", _NO_LOGIN) else None

    def bytes_moved(self) -> int:
        """Read and written, through files, pipes and sockets."""
        with contextlib.suppress(PermissionError):
            return sum(map(int, re.findall(r"^[rw]char: (\d+)", self._read("io"), re.MULTILINE)))
        return 0

    def was_killed(self) -> bool:
        """A process that waits in the driver of a dead GPU outlives `kill -9`, and never runs again."""
        pending = re.findall(r"^(?:Sig|Shd)Pnd:\s*(\w+)", self._read("status"), re.MULTILINE)
        return any(int(mask, 16) >> (signal.SIGKILL - 1) & 1 for mask in pending)

    def _read(self, name: str) -> str:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            return (self.folder / name).read_text(errors="replace")
        return ""


def outside_pods(root: Path) -> list[Process]:
    processes = []
    for folder in (root / "proc").glob("[0-9]*"):
        # A process may end while it is read.
        with contextlib.suppress(FileNotFoundError, ProcessLookupError, ValueError):
            cgroups = (folder / "cgroup").read_text(errors="replace")
            if "kubepods" not in cgroups:
                processes.append(_read_process(folder, cgroups))
    return sorted(processes)


def _read_process(folder: Path, cgroups: str) -> Process:
    head, tail = (folder / "stat").read_text(errors="replace").rsplit(")", 1)
    # By their numbers in proc_pid_stat(5).
    field = dict(enumerate(tail.split(), 3))
    return Process(
        pid=int(folder.name),
        parent=int(field[4]),
        name=head.split("(", 1)[1],
        folder=folder,
        cgroup=_systemd_cgroup(cgroups),
        has_terminal=field[7] != "0",
        # A program whose first thread has ended shows as a zombie too.
        has_ended=field[3] in "ZX" and int(field[20]) <= 1,
        is_kernel=bool(int(field[9]) & _KERNEL_THREAD_FLAG),
        cpu_ticks=sum(int(field[number]) for number in (14, 15, 16, 17)),
        started=int(field[22]),
    )


def _systemd_cgroup(cgroups: str) -> str:
    """cgroup v1 has a hierarchy for systemd. A path that leaves our cgroup namespace names no unit of this machine."""
    paths = dict(re.findall(r"^\d+:([^:\n]*):(.*)", cgroups, re.MULTILINE))
    path: str = paths.get("name=systemd") or paths.get("", "/")
    return "/" if path.startswith("/..") else path


def has_pods(root: Path) -> bool:
    for folder in (root / "proc").glob("[0-9]*"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if b"kubepods" in (folder / "cgroup").read_bytes():
                return True
    return False


def guard_ancestry(processes: list[Process]) -> set[int]:
    """This process and the login that started it, and likewise for any other guard that is answering someone now."""
    parents = {process.pid: process.parent for process in processes}
    ancestry = set()
    pythons = (one for one in processes if "python" in one.name and one.uid() == 0)
    for start in (os.getpid(), *(one.pid for one in pythons if one.arguments[1:] == ["-I", GUARD])):
        pid = start
        while pid and pid not in ancestry:
            ancestry.add(pid)
            pid = parents.get(pid, 0)
    return ancestry
