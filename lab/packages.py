"""Debian packages that the lab and the tests need on the host."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from lab.errors import LabError, Unavailable
from lab.host import locked, run, write

__all__ = ["Unavailable", "require"]

_LOCK = Path("/run/lock/metalwake-packages")
_POLICY = Path("/usr/sbin/policy-rc.d")
_REFUSE_DAEMONS = "#!/bin/sh\n# Left by Metalwake's lab while it installs packages. Safe to delete.\nexit 101\n"


def require(*debian_packages: str) -> None:
    """Install those that are missing, without starting their daemons."""
    if not shutil.which("dpkg-query"):
        raise Unavailable(f"This needs a Debian-like host with these packages: {' '.join(debian_packages)}.")
    if not (missing := _missing(debian_packages)):
        return
    if os.geteuid():
        raise Unavailable(f"Packages are missing. Install them with: sudo apt-get install {' '.join(missing)}")
    with locked(_LOCK):
        if missing := _missing(missing):
            _install(missing)


def _missing(packages: Sequence[str]) -> list[str]:
    query = ["dpkg-query", "--show", "--showformat", "${db:Status-Status} ${Package}\n", *packages]
    known = subprocess.run(query, capture_output=True, text=True, check=False).stdout.splitlines()
    return [package for package in packages if f"installed {package}" not in known]


def _install(packages: Sequence[str]) -> None:
    print(f"Installing {' '.join(packages)}", file=sys.stderr, flush=True)
    apt = ("apt-get", "--quiet", "--yes", "--option", "DPkg::Lock::Timeout=300", "--option", "Acquire::Retries=1")
    env = {**os.environ, "DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1"}
    # One broken source fails the update although the others were read. Only the install can tell whether it matters.
    with suppress(LabError):
        run(*apt, "update")
    try:
        with _no_daemons():
            run(*apt, "install", "--no-install-recommends", *packages, env=env)
    except LabError as error:
        raise Unavailable(f"Could not install {' '.join(packages)}. {error}") from error


@contextmanager
def _no_daemons() -> Iterator[None]:
    """Debian's maintainer scripts ask policy-rc.d before they start anything. The host's own comes back afterwards."""
    original = _POLICY.with_name("policy-rc.d.before-metalwake")
    if _POLICY.exists() and _POLICY.read_bytes() != _REFUSE_DAEMONS.encode():
        _POLICY.rename(original)
    write(_POLICY, _REFUSE_DAEMONS, 0o755)
    try:
        yield
    finally:
        _POLICY.unlink()
        if original.exists():
            original.rename(_POLICY)


if __name__ == "__main__":
    try:
        require(*sys.argv[1:])
    except LabError as failure:
        sys.exit(str(failure))
