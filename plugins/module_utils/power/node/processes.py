"""The host's own processes, as /proc shows them."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class Process(NamedTuple):
    pid: int
    parent: int
    name: str
    title: str
    folder: Path

    def open_files(self) -> Iterator[tuple[str, str]]:
        """Each descriptor's number and target."""
        with contextlib.suppress(OSError):
            for link in (self.folder / "fd").iterdir():
                with contextlib.suppress(OSError):
                    yield link.name, str(link.readlink())


def outside_pods(root: Path) -> list[Process]:
    processes = []
    for folder in (root / "proc").glob("[0-9]*"):
        # A process may end while it is read.
        with contextlib.suppress(FileNotFoundError, ProcessLookupError, ValueError):
            if b"kubepods" not in (folder / "cgroup").read_bytes():
                head, tail = (folder / "stat").read_text(errors="replace").rsplit(")", 1)
                title = (folder / "cmdline").read_text(errors="replace").replace("\0", " ").strip()
                processes.append(Process(int(folder.name), int(tail.split()[1]), head.split("(", 1)[1], title, folder))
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
