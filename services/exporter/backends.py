"""Which back ends run on this machine. A new vendor is a new entry here, or a driver's file in `drm`."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

from ..drm.backend import VENDORS, DrmBackend, find_cards
from ..drm.descriptors import Scan, scan
from ..drm.files import read_text
from ..drm.remote_scan import RemoteScan
from ..gpus.sampler import Backend
from .options import ExporterOptions
from .section import Section

_NVIDIA_ID = "0x10de"
_DISPLAY_CLASS = "0x03"


def choose(options: ExporterOptions) -> list[tuple[Backend, Section]]:
    vendors = options.vendors or _detect(options)
    return [
        *([_nvidia(options)] if "nvidia" in vendors else []),
        *([_drm(options, vendors)] if set(vendors) & set(VENDORS) else []),
    ]


def _detect(options: ExporterOptions) -> list[str]:
    """With no GPU in sight, every back end runs: a driver may still be loading."""
    has_nvidia = (
        options.nvidia_smi_path or _is_on_the_bus(options.root) or not find_cards(options.root) or _nvml_loads()
    )
    return [*VENDORS, *(["nvidia"] if has_nvidia else [])]


def _is_on_the_bus(root: Path) -> bool:
    return any(
        read_text(f"{device}/vendor") == _NVIDIA_ID and read_text(f"{device}/class").startswith(_DISPLAY_CLASS)
        for device in root.glob("sys/bus/pci/devices/*")
    )


def _nvml_loads() -> bool:
    """Tried in another process, because a library cannot be unloaded."""
    probe = "import ctypes, os\ntry: ctypes.CDLL('libnvidia-ml.so.1')\nexcept OSError: os._exit(1)"
    return os.spawnv(os.P_WAIT, sys.executable, [sys.executable, "-I", "-S", "-c", probe]) == 0


def _nvidia(options: ExporterOptions) -> tuple[Backend, Section]:
    # Imported here, so that other machines do not spend memory on them.
    from ..nvml.backend import NvmlBackend
    from .nvidia_section import NvidiaSection
    from .smi import SmiBackend

    if options.nvidia_smi_path:
        return SmiBackend(options.nvidia_smi_path, options.interval, options.timeout), NvidiaSection(options)
    return NvmlBackend(options.interval, options.timeout), NvidiaSection(options)


def _drm(options: ExporterOptions, vendors: Collection[str]) -> tuple[Backend, Section]:
    backend = DrmBackend(options.interval, options.timeout, options.root, vendors, _scanner(options))
    return backend, Section("drm", options)


def _scanner(options: ExporterOptions) -> Callable[[Collection[str]], Scan] | None:
    if options.no_fdinfo:
        return None
    if options.fdinfo_socket:
        return RemoteScan(options.fdinfo_socket, options.timeout)
    return partial(scan, str(options.root / "proc"))
