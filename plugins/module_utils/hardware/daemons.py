"""The programs that run on the machine itself, outside its containers."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from .sysfs import link_target, read, read_fields


@dataclass(frozen=True)
class Daemon:
    name: str
    arguments: tuple[str, ...]
    program: str
    """The file that it runs. Only root may see it."""
    started_by: str
    """Its parent's name and its control group, which names its service."""

    def flag(self, *spellings: str) -> str:
        """The last value given as `-name value` or `--name=value`. Go's flags take one dash or two."""
        value = ""
        for argument, following in zip(self.arguments, (*self.arguments[1:], "")):
            name, equals, attached = argument.partition("=")
            if name.startswith("-") and name.lstrip("-") in spellings:
                value = attached if equals else following
        return value


def find_daemons(root: Path, names: Collection[str]) -> list[Daemon]:
    found = []
    for process in sorted(root.glob("proc/[0-9]*")):
        if (name := read(process / "comm")) not in names:
            continue
        status = dict(read_fields(process / "status"))
        # A process in a container, such as a build pod's own containerd, has an ID there too.
        if len(status.get("NSpid", "").split()) > 1:
            continue
        parent = read(root / "proc" / status.get("PPid", "0") / "comm")
        arguments = tuple(read(process / "cmdline").rstrip("\0").split("\0")[1:])
        found.append(Daemon(name, arguments, link_target(process / "exe"), f"{parent} {read(process / 'cgroup')}"))
    return found
