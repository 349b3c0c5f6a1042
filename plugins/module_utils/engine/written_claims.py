"""The claims that people make by writing on a Node: reservations and keep-awake."""

from __future__ import annotations

from collections.abc import Iterable

from ..cluster.reservations import OWNER as RESERVATION
from ..cluster.reservations import Reservation
from ..names import KEEP_AWAKE_ANNOTATION
from .claims import Claim, Want
from .node import NodeView

KEEP_AWAKE = "keep-awake"
_KEEP_AWAKE_CLAIM = Claim(KEEP_AWAKE, Want.ON, f"its Node is annotated {KEEP_AWAKE_ANNOTATION}", lasting=True)


def claims_written_on(node: NodeView, reservations: Iterable[Reservation]) -> list[Claim]:
    claims = [
        Claim(one.claim_owner, Want.PRIVATE if one.exclusive else Want.ON, one.clause, lasting=True, until=one.until)
        for one in reservations
    ]
    return [*claims, _KEEP_AWAKE_CLAIM] if node.keep_awake else claims


def is_written_on_node(claim: Claim) -> bool:
    return claim.owner.partition("/")[0] in (RESERVATION, KEEP_AWAKE)
