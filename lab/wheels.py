"""The services' pinned wheels, fetched on the host and laid out as a package index."""

from __future__ import annotations

import re
import sys
from functools import partial
from pathlib import Path

from lab.cache import cached
from lab.host import CHECKOUT, run

_FOR_THE_IMAGE = ("--quiet", "--no-deps", "--only-binary=:all:", "--python-version=3.11")


def index(checkout: Path = CHECKOUT) -> Path:
    """One folder a project. A web server's directory listing makes that a simple index."""
    files = sorted((checkout / "services/requirements").glob("*.txt"))
    return cached("wheels", files, partial(_download, files))


def install_all(target: Path) -> None:
    wheels = index().glob("*/*.whl")
    run(sys.executable, "-m", "pip", "install", *_FOR_THE_IMAGE, "--no-index", "--target", target, *wheels)


def _download(files: list[Path], folder: Path) -> None:
    pins = (f"--requirement={file}" for file in files)
    run(sys.executable, "-m", "pip", "download", *_FOR_THE_IMAGE, "--require-hashes", "--dest", folder, *pins)
    for wheel in list(folder.glob("*.whl")):
        project = folder / re.sub(r"[_.]+", "-", wheel.name.partition("-")[0]).lower()
        project.mkdir(exist_ok=True)
        wheel.rename(project / wheel.name)
