"""A hold is a reason for a machine to stay on although its pods could go elsewhere."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, NamedTuple, get_args

HoldKind = Literal[
    "keep-awake",
    "reservation",
    "ceph",
    "quorum",
    "longhorn",
    "volumes",
    "login",
    "inhibitor",
    "gpu",
    "job",
    "load",
    "user-keep-awake",
    "wake-on-lan",
]
HOLD_KINDS: tuple[HoldKind, ...] = get_args(HoldKind)


class Hold(NamedTuple):
    kind: HoldKind
    reason: str


def describe(holds: Iterable[Hold]) -> str:
    """Each reason, with the name that overrides it."""
    return "; ".join(f"{hold.reason} ({hold.kind})" for hold in holds)
