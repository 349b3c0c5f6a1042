"""Measures each figure beside its baseline. Exits with 1 if a target is missed. See docs/performance.md."""

from __future__ import annotations

import importlib
import os

from benchmarks.figure import HEADING
from benchmarks.runner import main

LOOPBACK_ROWS = (
    "rpc",
    "wake",
    "taint",
    "repair",
    "scrape",
    "collection",
    "nvml",
    "drm",
    "apply",
    "scale",
    "enrol",
    "arrival",
    "pinned",
)
LAB_ROWS = ("site", "xid", "pod")


def measure(name: str) -> bool:
    """A row is a module whose `measure()` yields Figures."""
    figures = list(importlib.import_module(f"benchmarks.rows.{name}").measure())
    print(f"\n{f'{name} (load average {os.getloadavg()[0]:.1f})':50}{HEADING}", *figures, sep="\n", flush=True)
    return not any(figure.missed for figure in figures)


if __name__ == "__main__":
    main("benchmarks", __doc__, LOOPBACK_ROWS, LAB_ROWS, measure)
