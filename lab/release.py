"""The released version, from this repository's history. `python -m lab.release` fetches what a lab needs to run it."""

from __future__ import annotations

from pathlib import Path

from lab import wheels
from lab.cache import cached
from lab.host import CHECKOUT, run

RELEASE = "798f907"


def tree() -> Path:
    return cached("release", [RELEASE], _export)


def wheel_index() -> Path:
    """Its services pin other wheels than today's. There is no network inside a lab, so call this before."""
    return wheels.index(tree())


def _export(folder: Path) -> None:
    archive = folder / "release.tar"
    run("git", "-C", CHECKOUT, "archive", f"--output={archive}", RELEASE)
    run("tar", "--extract", f"--file={archive}", f"--directory={folder}")
    archive.unlink()


if __name__ == "__main__":
    wheel_index()
