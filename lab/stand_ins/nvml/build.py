"""Builds the stand-ins for NVIDIA's driver library and for nvidia-smi."""

from __future__ import annotations

import shutil
from pathlib import Path

from lab import packages
from lab.host import run

_HERE = Path(__file__).parent
SOURCES = (_HERE / "nvml.c", _HERE / "scenario.h", _HERE / "nvidia_smi.py")
LIBRARY = "libnvidia-ml.so.1"


def build(directory: Path, *, old_driver: bool = False) -> Path:
    """Write the library and `nvidia-smi` into the directory, and return the library's path."""
    if not shutil.which("gcc"):
        packages.require("gcc", "libc6-dev")
    library = directory / LIBRARY
    options = ["-shared", "-fPIC", "-O1", f"-Wl,-soname,{LIBRARY}", *(["-DOLD_DRIVER"] if old_driver else [])]
    run("gcc", *options, "-o", library, _HERE / "nvml.c")
    shutil.copyfile(_HERE / "nvidia_smi.py", directory / "nvidia-smi")
    (directory / "nvidia-smi").chmod(0o755)
    return library
