"""A service pod's init container: install the pinned wheels into the pod's own volume, once.

The volume outlives a reboot, so a woken machine needs no package index. Only the standard library is available here.
"""

from __future__ import annotations

import os
import re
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


def _without_logins(line: str) -> str:
    """pip hides the password of a URL that it can parse, and repeats one that it cannot."""
    values = (value for name, value in os.environ.items() if name.startswith("PIP_") or name.upper().endswith("_PROXY"))
    logins = (login for value in values for login in re.findall(r"(?:\w+://)?(.+?)@[^@\s]*(?:\s+|$)", value))
    # Piece by piece, because pip may show a URL cut short, escaped or in lower case.
    pieces = {piece for login in logins for piece in re.findall(r"\w{3,}", login)}
    for piece in sorted(pieces, key=len, reverse=True):
        line = re.sub(piece, "***", line, flags=re.IGNORECASE)
    return line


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
    command = [*pip, *pinned, "--no-compile", "--target", str(library)]
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
    ) as installer:
        for line in installer.stdout or ():
            print(_without_logins(line), end="", file=sys.stderr, flush=True)
    if installer.returncode:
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
