"""Which container holds which device: the file through which the pod-resources helper tells the exporter.

Both ends are containers of one pod, from the same code, and the file dies with that pod.
"""

from __future__ import annotations

import json
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple


class Allocation(NamedTuple):
    device: str
    resource: str
    namespace: str
    pod: str
    container: str


def write_allocations(path: Path, allocations: Iterable[Allocation], lifetime: float) -> None:
    draft = path.with_suffix(".new")
    draft.write_text(json.dumps({"expires": time.monotonic() + lifetime, "allocations": sorted(allocations)}))
    draft.chmod(0o644)
    draft.replace(path)


def read_allocations(path: Path) -> list[Allocation] | None:
    """None if the helper's file is missing, unreadable or expired."""
    try:
        content = json.loads(path.read_bytes())
        return [Allocation(*row) for row in content["allocations"]] if time.monotonic() < content["expires"] else None
    except (OSError, ValueError, LookupError, TypeError):
        return None
