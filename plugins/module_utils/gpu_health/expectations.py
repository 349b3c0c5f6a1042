"""What a node should have, which the node cannot tell by itself: a GPU that is dead at boot is simply not there."""

from __future__ import annotations

import json
from typing import NamedTuple

from ..errors import MetalwakeError

_FORMAT = 1


class Expectations(NamedTuple):
    gpus: int = 0
    nvlinks: int = 0  # For each GPU.

    def dump(self) -> str:
        return json.dumps({"format": _FORMAT, **self._asdict()})


def parse_expectations(content: bytes, origin: str) -> Expectations:
    try:
        stored = json.loads(content)
        if stored["format"] > _FORMAT:
            raise MetalwakeError(f"{origin} has format {stored['format']}. Upgrade the health daemon to read it.")
        return Expectations(int(stored["gpus"]), int(stored.get("nvlinks", 0)))
    except (ValueError, KeyError, TypeError, OverflowError):
        raise MetalwakeError(f"{origin} cannot be read. It should look like {Expectations(4).dump()}") from None
