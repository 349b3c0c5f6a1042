"""The command line of the benchmarks and the soaks: choosing by name, and starting a lab for those that need one."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import traceback
from collections.abc import Callable, Sequence

from lab import site
from lab.errors import LabError, Unavailable
from lab.state import State


def main(
    module: str, description: str | None, on_loopback: Sequence[str], on_lab: Sequence[str], run: Callable[[str], bool]
) -> None:
    """`run(name)` says whether all went well."""
    known = [*on_loopback, *on_lab]
    parser = argparse.ArgumentParser(prog=f"python -m {module}", description=description)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(known)} (default: all)")
    chosen = parser.parse_args().names or known
    if unknown := [name for name in chosen if name not in known]:
        parser.error(f"there is no {', '.join(unknown)}. Choose from {', '.join(known)}.")

    for_a_lab = [] if _inside_lab() else [name for name in chosen if name in on_lab]
    results = [_attempt(run, name) for name in chosen if name not in for_a_lab]
    if for_a_lab and os.geteuid():
        print(f"Left out, because the lab needs root: {', '.join(for_a_lab)}.")
    elif for_a_lab:
        session = [sys.executable, "-m", "lab", "session", "--", sys.executable, "-m", module, *for_a_lab]
        results.append(subprocess.run(session, check=False).returncode == 0)
    sys.exit(not all(results))


def _inside_lab() -> bool:
    try:
        site.require_inside(State())
    except (LabError, PermissionError):
        return False
    return True


def _attempt(run: Callable[[str], bool], name: str) -> bool:
    try:
        return run(name)
    except Unavailable as error:
        print(f"Left out: {name}. {error}", flush=True)
        return True
    except Exception:  # noqa: BLE001
        # The others take minutes, and are still worth having.
        print(f"\n{name} FAILED:\n{traceback.format_exc()}", flush=True)
        return False
