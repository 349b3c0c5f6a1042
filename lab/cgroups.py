"""Control groups for the machines, on cgroup v1 (also hybrid) and v2."""

from __future__ import annotations

import os
import signal
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lab.errors import Unavailable
from lab.host import eventually

MOUNT = Path("/sys/fs/cgroup")
_KUBELET_NEEDS = {"cpu", "memory", "pids"}


@dataclass(frozen=True)
class Hierarchy:
    folder: str  # Its mount point under /sys/fs/cgroup: "." on cgroup v2.
    controllers: str  # As mount options. Empty for a v2 hierarchy.
    parent: Path  # Where the lab's group goes.


def hierarchies(mount: Path = MOUNT, membership: Path = Path("/proc/self/cgroup")) -> list[Hierarchy]:
    """Only those that the host has mounted: mounting another would create it for the whole host."""
    own = {line.split(":")[1]: line.split(":", 2)[2].lstrip("/") for line in membership.read_text().splitlines()}
    if (mount / "cgroup.controllers").exists():
        return [Hierarchy(".", "", _delegating_ancestor(mount, mount / own[""]))]
    found = []
    for controllers, path in own.items():
        folder = controllers.removeprefix("name=") or "unified"
        if (mount / folder).is_dir():
            # A container without a cgroup namespace has its own group mounted as the root.
            parent = mount / folder / path
            found.append(Hierarchy(folder, controllers, parent if parent.is_dir() else mount / folder))
    return found


def _delegating_ancestor(mount: Path, own: Path) -> Path:
    """A v2 group that holds processes cannot pass controllers on, so the lab's goes beside the caller's."""
    for group in (own, *own.parents):
        passed_on = group / "cgroup.subtree_control"
        if group.is_relative_to(mount) and set(passed_on.read_text().split()) >= _KUBELET_NEEDS:
            return group
    raise Unavailable(
        "No cgroup passes on the cpu, memory and pids controllers, which the kubelet needs. "
        f"Turn them on with: echo +cpu +memory +pids > {mount}/cgroup.subtree_control"
    )


def create(group: Path, *, for_groups: bool = False) -> None:
    """A group for processes, or one that only holds other groups."""
    group.mkdir()
    if not (group / "cgroup.controllers").exists():
        # A v1 cpuset takes no process until it has CPUs and memory nodes.
        for setting in ("cpuset.cpus", "cpuset.mems"):
            if (group / setting).exists():
                (group / setting).write_text((group.parent / setting).read_text())
    elif for_groups:
        for controller in (group / "cgroup.controllers").read_text().split():
            (group / "cgroup.subtree_control").write_text(f"+{controller}")


def remove(groups: Sequence[Path]) -> None:
    """Remove these groups and all below them, killing what is left inside."""
    eventually(lambda: sum(not _try_to_remove(group) for group in groups) == 0, 60, what="the lab's processes to end")


def _try_to_remove(top: Path) -> bool:
    for folder, _children, files in os.walk(top, topdown=False):
        group = Path(folder)
        with suppress(OSError):
            # On v1 a frozen process does not die, and runc freezes containers while it updates them.
            if "freezer.state" in files:
                (group / "freezer.state").write_text("THAWED")
            # 0 stands for a process outside our PID namespace; to kill() it would mean ourselves.
            for pid in filter(None, map(int, (group / "cgroup.procs").read_text().split())):
                os.kill(pid, signal.SIGKILL)
            group.rmdir()
    return not top.exists()
