"""Kubernetes quantities such as `1k`, `3500m` and `16Gi`."""

from __future__ import annotations

from decimal import Decimal


def parse_quantity(text: str | int) -> Decimal:
    # Imported late, like the rest of this slow library, so that code which never asks does not pay for it.
    from kubernetes.utils import parse_quantity as parse

    return Decimal(parse(text))
