"""The price of electricity, as users may write it."""

from __future__ import annotations

import re

from ..forms import Number


def _meant(text: str) -> float | None:
    """What `0,30` or `$0.30/kWh` stands for. A whole number with a unit may be cents, and gets no guess."""
    found = re.fullmatch(r"[^-\d]*(\d+)[.,](\d{1,2})\D*", text)
    return float(f"{found[1]}.{found[2]}") if found and not re.search(r"c(t|ents?)?\b|p\b|MWh", text) else None


PRICE = Number("the price of one kWh as a bare number", whole=False, guess=_meant)
