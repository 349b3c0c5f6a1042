"""A service pod's init container: install the pinned wheels into the pod's own volume, once.

The volume outlives a reboot, so a woken machine needs no package index. Only the standard library is available here.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path

# Compiling every installed file takes far longer than installing it. Importing these compiles just what is used.
_SLOW_IMPORTS = (
    "google.protobuf.message_factory",
    "grpc",
    "paramiko",
    "prometheus_client",
    "pynvml",
    "urllib3",
    "yaml",
)


def install(requirements: Path, volume: Path) -> None:
    installed, library, scratch = volume / "installed.txt", volume / "lib", volume / "tmp"
    wanted = requirements.read_bytes()
    if installed.exists() and installed.read_bytes() == wanted:
        return
    installed.unlink(missing_ok=True)
    shutil.rmtree(library, ignore_errors=True)
    scratch.mkdir(exist_ok=True)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-cache-dir"]
    pinned = ["--require-hashes", "--only-binary=:all:", "--no-deps", "--requirement", str(requirements)]
    environment = {**os.environ, "TMPDIR": str(scratch), "PYTHONPATH": str(library)}
    if subprocess.run(
        [*pip, *pinned, "--no-compile", "--target", str(library)], env=environment, check=False
    ).returncode:
        sys.exit(
            "The wheels could not be installed. If this cluster cannot reach the Python package index, "
            "set metalwake_pip_index_url to a mirror, or metalwake_services_image to an image that you built."
        )
    present = [name for name in _SLOW_IMPORTS if any(library.glob(name.partition(".")[0] + "*"))]
    subprocess.run([sys.executable, "-c", "\n".join(f"import {name}" for name in present)], env=environment, check=True)
    # A power cut must not leave the marker on disk without the files that it vouches for.
    os.sync()
    installed.write_bytes(wanted)


if __name__ == "__main__":
    install(Path(sys.argv[1]), Path(sys.argv[2]))
