"""Downloads and builds, kept outside the checkout and named after their recipe."""

from __future__ import annotations

import hashlib
import os
import shutil
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from lab.host import locked


def directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "metalwake"


def cached(name: str, recipe: Iterable[str | Path], build: Callable[[Path], object]) -> Path:
    """The folder that `build` filled for this recipe, in which a Path stands for that file's content.

    It is built in place, because conda writes the prefix into what it installs. A marker beside it tells a finished
    build from an interrupted one.
    """
    digest = hashlib.sha256()
    for part in recipe:
        digest.update(hashlib.sha256(part.read_bytes() if isinstance(part, Path) else part.encode()).digest())
    entry = directory() / f"{name}-{digest.hexdigest()[:12]}"
    finished = entry.with_name(f"{entry.name}.finished")
    with locked(entry.with_name(f"{name}.lock")):
        if not (finished.exists() and entry.exists()):
            print(f"Preparing {name} (kept for next time)", file=sys.stderr, flush=True)
            finished.unlink(missing_ok=True)
            shutil.rmtree(entry, ignore_errors=True)
            entry.mkdir()
            build(entry)
            finished.touch()
    return entry
