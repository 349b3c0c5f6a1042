"""Kubernetes quantities such as `1k`, `3500m` and `16Gi`."""

from __future__ import annotations

import re
from decimal import Decimal

_FACTORS = {
    **{suffix: Decimal(1000) ** power for power, suffix in enumerate(("n", "u", "m", "", *"kMGTPE"), start=-3)},
    **{f"{prefix}i": Decimal(1024) ** power for power, prefix in enumerate("KMGTPE", start=1)},
    # Kubernetes has no "K", but a config of release 0.1.0 may.
    "K": Decimal(1000),
}
_QUANTITY = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,3})?)\s*([A-Za-z]*)")


def parse_quantity(text: str | int) -> Decimal:
    parts = _QUANTITY.fullmatch(str(text).strip())
    if not parts or parts[2] not in _FACTORS:
        raise ValueError(f"{text} is not a quantity")
    return Decimal(parts[1]) * _FACTORS[parts[2]]
