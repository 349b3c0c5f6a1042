"""Amounts of CPU, memory and devices as people type them."""

from __future__ import annotations

from .cluster.quantity import parse_quantity

_LEAST_MEMORY = 1 << 20
_MOST_CORES = 999


def is_quantity(amount: str) -> bool:
    try:
        value = parse_quantity(amount)
    except ValueError:
        return False
    return value.is_finite() and value >= 0 and amount.isascii() and {" ", "_"}.isdisjoint(amount)


def unit_mistake(resource: str, amount: str) -> str | None:
    """Why a valid quantity is unlikely to be what was meant. The text is meant to follow the resource's name."""
    value = parse_quantity(amount)
    if resource in ("memory", "ephemeral-storage") and 0 < value < _LEAST_MEMORY:
        number = amount.removesuffix("m") if amount.removesuffix("m").replace(".", "").isdecimal() else "512"
        return f"is {amount}, which means {value.normalize():f} bytes. Give it a unit, as in {number}Mi or {number}Gi"
    if resource == "cpu" and value > _MOST_CORES:
        return f"is {amount}, which means {value.normalize():f} cores. For thousandths of a core, write {value:.0f}m"
    return None
