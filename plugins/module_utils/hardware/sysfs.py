"""Reading the kernel's files, any of which may be missing or refuse to be read."""

from __future__ import annotations

import os
from fnmatch import fnmatchcase
from pathlib import Path

_MOST_LINKS = 40


def read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace").strip()
    except OSError:
        return ""


def read_fields(path: Path) -> list[tuple[str, str]]:
    """The `key: value` lines of a file in /proc."""
    lines = (line.partition(":") for line in read(path).splitlines())
    return [(key.strip(), value.strip()) for key, colon, value in lines if colon]


def is_live(root: Path) -> bool:
    """Whether `root` is the running system, so that the kernel's and the driver's answers describe it."""
    return root.resolve() == Path("/")


def inside(root: Path, path: str) -> Path:
    """The machine's `path` below `root`. An absolute link on the way stays below `root` too."""
    resolved, remaining, links = root, path.split("/"), 0
    while remaining:
        part = remaining.pop(0)
        if part == "..":
            resolved = resolved if resolved == root else resolved.parent
        elif links < _MOST_LINKS and (target := link_target(resolved / part)):
            links += 1
            remaining[:0] = target.split("/")
            resolved = root if target.startswith("/") else resolved
        else:
            resolved /= part
    return resolved


def link_target(path: Path) -> str:
    try:
        return str(path.readlink())
    except OSError:
        return ""


def exists(root: Path, path: str) -> bool:
    """False too where this user may not look."""
    return os.access(inside(root, path), os.F_OK)


def matching(root: Path, pattern: str) -> list[str]:
    """The machine's paths that match, sorted. The pattern's wildcards are in its last part."""
    folder, _slash, name = pattern.rpartition("/")
    try:
        return sorted(f"{folder}/{one.name}" for one in inside(root, folder).iterdir() if fnmatchcase(one.name, name))
    except OSError:
        return []
