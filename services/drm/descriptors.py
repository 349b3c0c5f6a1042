"""Finds the processes that have a GPU open. This is the only reading that needs privileges."""

from __future__ import annotations

import os
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from .files import names_in, read_text


class Descriptor(NamedTuple):
    pid: int
    node: str
    """Its name in /dev/dri. Empty where a copy of /proc lacks the link."""
    fdinfo: str
    """Empty if it was not read."""


class Scan(NamedTuple):
    descriptors: list[Descriptor]
    complete: bool
    """If not, a GPU without descriptors may still be in use."""


def scan(proc: str, leave_alone: Collection[str]) -> Scan:
    """The fdinfo of the nodes in `leave_alone` is not read, because that would wake their card."""
    found: list[Descriptor] = []
    readable = denied = 0
    # A copy may lack fd/. In the real one, listing fdinfo/ instead would have the kernel build two folders.
    listed = "fd" if proc == "/proc" else "fdinfo"
    for pid in names_in(proc):
        if pid.isdecimal():
            try:
                found += _of_process(f"{proc}/{pid}", int(pid), listed, leave_alone)
                readable += 1
            except PermissionError:
                denied += 1
            except OSError:
                # It has ended.
                continue
    # A security module may shield a few processes even from root.
    return Scan(found, complete=readable > 10 * denied)


def _of_process(folder: str, pid: int, listed: str, leave_alone: Collection[str]) -> list[Descriptor]:
    found = []
    for number in os.listdir(f"{folder}/{listed}"):  # noqa: PTH208
        try:
            target = os.readlink(f"{folder}/fd/{number}")  # noqa: PTH115
        except PermissionError:
            raise
        except OSError:
            if "drm-" in (fdinfo := read_text(f"{folder}/fdinfo/{number}")) or "pasid:" in fdinfo:
                found.append(Descriptor(pid, "", fdinfo))
            continue
        if "/dri/" in target and (node := target.rpartition("/")[2]).startswith(("card", "renderD")):
            node = _hosts_name(f"{folder}/fd/{number}", node) if listed == "fd" else node
            found.append(Descriptor(pid, node, "" if node in leave_alone else read_text(f"{folder}/fdinfo/{number}")))
    return found


def _hosts_name(link: str, node: str) -> str:
    """A container may know a node by another card's name. The kernel's own name ends in the minor number."""
    with suppress(OSError):
        if device := os.stat(link).st_rdev:  # noqa: PTH116
            return f"{'card' if node.startswith('card') else 'renderD'}{os.minor(device)}"
    return node
