"""The host's own processes, as /proc shows them."""

from __future__ import annotations

import contextlib
import os
import re
import signal
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_GPU_DEVICES = ("/dev/nvidia", "/dev/kfd", "/dev/dri/")


class Process(NamedTuple):
    pid: int
    parent: int
    name: str
    folder: Path

    def open_files(self) -> Iterator[tuple[str, str]]:
        """Each descriptor's number and target."""
        with contextlib.suppress(OSError):
            for link in (self.folder / "fd").iterdir():
                with contextlib.suppress(OSError):
                    yield link.name, str(link.readlink())

    def title(self) -> str:
        """Empty for one that has a GPU open: the read needs a lock that the driver of a dead GPU may hold for ever."""
        if any(target.startswith(_GPU_DEVICES) for _, target in self.open_files()):
            return ""
        return self._read("cmdline").replace("\0", " ").strip()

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
            if b"kubepods" not in (folder / "cgroup").read_bytes():
                head, tail = (folder / "stat").read_text(errors="replace").rsplit(")", 1)
                processes.append(Process(int(folder.name), int(tail.split()[1]), head.split("(", 1)[1], folder))
    return sorted(processes)


def has_pods(root: Path) -> bool:
    for folder in (root / "proc").glob("[0-9]*"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if b"kubepods" in (folder / "cgroup").read_bytes():
                return True
    return False


def own_ancestry(processes: list[Process]) -> set[int]:
    parents = {process.pid: process.parent for process in processes}
    ancestry = set()
    pid = os.getpid()
    while pid and pid not in ancestry:
        ancestry.add(pid)
        pid = parents.get(pid, 0)
    return ancestry
