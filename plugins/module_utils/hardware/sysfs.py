"""Reading the kernel's files, any of which may be missing or refuse to be read."""

from __future__ import annotations

from pathlib import Path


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
