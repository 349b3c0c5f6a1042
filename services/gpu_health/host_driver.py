"""What the host's own files say about NVIDIA's driver. This needs neither NVML nor NVIDIA's container runtime.

That runtime starts no container when the driver has no GPU, or when its library is not of the loaded version. So this
module also runs as an init container, and leaves the cause for the detector to report if the daemon never comes.
"""

from __future__ import annotations

import argparse
import glob
import math
import re
from contextlib import suppress
from pathlib import Path

from ...plugins.module_utils.driver_faults import MISMATCH, NOT_BOUND
from ...plugins.module_utils.gpu_health.conditions import CURES, UNAVAILABLE, VERDICT_DIR
from .monitor import Health, one_line
from .verdict_files import VerdictFiles, uptime

FALLBACK = f"{UNAVAILABLE.type}.fallback"

# Early in a boot the driver may still be loading, and NVIDIA's runtime may be the one that loads it.
_GRACE_SECONDS = 60
# Debian keeps each branch of the driver in a folder of its own, and any of them may be the loaded one.
_LIBRARY_FOLDERS = ("lib", "lib64", "lib/*-linux-gnu", "lib/*-linux-gnu/nvidia/*")
_LIBRARY = re.compile(r"libnvidia-ml\.so\.(\d+(?:\.\d+)+)")


class HostDriver:
    """`usr` is the host's. A container's own `sys` shows the host's modules and PCI devices."""

    def __init__(self, usr: Path, sys: Path) -> None:
        self._usr, self._sys = usr, sys
        self.has_matched = False
        """Until then, a library in /usr may be a leftover beside a driver that is installed elsewhere."""

    def lacks_gpu(self) -> bool:
        """Also false where sysfs cannot be read."""
        with suppress(OSError):
            drivers = {path.name: path for path in (self._sys / "bus/pci/drivers").iterdir()}
            return "nvidia" not in drivers or not any(":" in path.name for path in drivers["nvidia"].iterdir())
        return False

    def mismatch(self) -> str | None:
        """The complaint, empty if the library is of the loaded version, or None if either version is unknown."""
        loaded, installed = self._loaded_version(), self._installed_versions()
        if not (loaded and installed):
            return None
        if loaded in installed:
            self.has_matched = True
            return ""
        return (
            f"{MISMATCH}: version {loaded} is loaded, but {min(installed)} is installed, "
            "so new pods cannot use a GPU. Reboot the machine."
        )

    def _loaded_version(self) -> str:
        with suppress(OSError):
            return (self._sys / "module/nvidia/version").read_text().strip()
        return ""

    def _installed_versions(self) -> set[str]:
        """Read from the name that the link points to. Its target may be outside what we have mounted."""
        names = []
        for pattern in _LIBRARY_FOLDERS:
            # Unlike Path.glob, this passes over what it may not read.
            for folder in glob.glob(pattern, root_dir=self._usr):  # noqa: PTH207
                with suppress(OSError):
                    names.append((self._usr / folder / "libnvidia-ml.so.1").readlink().name)
        return {match[1] for name in names if (match := _LIBRARY.fullmatch(name))}


def set_fallback(directory: Path, cause: str | None) -> None:
    """What the detector is to report once the daemon has been silent for a while. With no cause, nothing."""
    if cause:
        not_before = math.ceil(uptime()) + _GRACE_SECONDS
        VerdictFiles(directory).write(FALLBACK, Health.PROBLEM, not_before, one_line(f"{CURES[UNAVAILABLE]}. {cause}"))
    else:
        (directory / FALLBACK).unlink(missing_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host-usr", type=Path, default="/usr", help="where the host's /usr is (%(default)s)")
    parser.add_argument("--sys", type=Path, default="/sys", help="where sysfs is (%(default)s)")
    parser.add_argument("--verdict-dir", type=Path, default=VERDICT_DIR, help="where verdicts go (%(default)s)")
    arguments = parser.parse_args()
    driver = HostDriver(arguments.host_usr, arguments.sys)
    cause = NOT_BOUND if driver.lacks_gpu() else driver.mismatch()
    print(cause or "The host's files show nothing wrong with the driver.")
    try:
        set_fallback(arguments.verdict_dir, cause)
    except OSError as error:
        # The daemon must still be started. It reports the same error if it cannot write there either.
        print(error)


if __name__ == "__main__":
    main()
