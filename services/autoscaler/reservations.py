"""Turns what people write on a Node, reservations and keep-awake, into claims. No I/O and no clock; not thread-safe."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from ...plugins.module_utils.cluster.client import Object
from ...plugins.module_utils.cluster.reservations import OWNER, Reservation, read_reservation
from ...plugins.module_utils.engine.claims import Claim, ClaimStatus, Want, Withdrawal
from ...plugins.module_utils.engine.record import Note, PowerState
from ...plugins.module_utils.engine.state import Edit
from ...plugins.module_utils.engine.written_claims import claims_written_on, is_written_on_node
from ...plugins.module_utils.errors import MetalwakeError
from ...plugins.module_utils.names import RESERVATION_PREFIX
from .fleet import Fleet, Member

_PATCH_PAUSE_SECONDS = 5


@dataclass
class _Seen:
    read: dict[tuple[str, str], Reservation] = field(default_factory=dict)
    """By owner and text, so that a length of time counts from when it was first seen."""
    next_patch_at: float = 0


class Reservations:
    def __init__(
        self, fleet: Fleet, patch_node: Callable[[Member, Object], None], would: Callable[[Member, str], None]
    ) -> None:
        """`patch_node` must not block, and may fail silently."""
        self._fleet, self._patch_node, self._would = fleet, patch_node, would
        self._seen: dict[Member, _Seen] = {}

    def review(self, now: float) -> None:
        for member in self._fleet.members.values() if self._fleet.connected else ():
            record, node = member.record, member.node
            may_matter = node.reservations or node.keep_awake or record.claims or record.note_of(OWNER)
            if not may_matter:
                self._seen.pop(member, None)
            elif not (member.unreadable or record.runner):
                self._review(member, self._seen.setdefault(member, _Seen()), now)

    def _review(self, member: Member, seen: _Seen, now: float) -> None:
        record, error = member.record, self._read(member, seen, now)
        claims = claims_written_on(member.node, [one for one in seen.read.values() if one.until > now])
        if self._fleet.config.dry_run:
            if claims and not member.node.ready:
                self._would(member, f"wake it: {claims[0].reason}")
            return
        owners = {claim.owner for claim in claims}
        ours = (claim.owner for claim in record.claims if is_written_on_node(claim))
        edits: list[Edit] = [Withdrawal(owner) for owner in ours if owner not in owners]
        edits += [claim for claim in claims if claim not in record.claims]
        if (note := _note(member, claims, error)) != (record.note_of(OWNER) or Note(OWNER)):
            edits.append(note)
        if edits:
            self._fleet.advance(member, edits, now)
        self._tidy(member, seen, now)

    def _read(self, member: Member, seen: _Seen, now: float) -> str:
        """Returns what is wrong with a reservation that cannot be read."""
        earlier, seen.read, error = seen.read, {}, ""
        for entry in sorted(member.node.reservations.items()):
            try:
                seen.read[entry] = earlier.get(entry) or read_reservation(*entry, now)
            except MetalwakeError as unreadable:
                error = str(unreadable)
        return error

    def _tidy(self, member: Member, seen: _Seen, now: float) -> None:
        """Write the end in place of a length of time, and remove what has ended."""
        annotations = {
            RESERVATION_PREFIX + one.owner: one.text if one.until > now else None
            for one in seen.read.values()
            if one.is_relative or one.until <= now
        }
        # The patch succeeds only if nobody has changed the Node meanwhile, so our own write of the record goes first.
        if annotations and not member.writing and now >= seen.next_patch_at:
            seen.next_patch_at = now + _PATCH_PAUSE_SECONDS
            version = str(member.node.version)
            self._patch_node(member, {"metadata": {"resourceVersion": version, "annotations": annotations}})


def _note(member: Member, claims: list[Claim], error: str) -> Note:
    if error:
        says, _, fix = error.partition(". ")
        return Note(OWNER, "unreadable", f"{says}.", f"{fix}.")
    if claims and member.record.shut_down:
        says = f"It is not woken, because it was shut down by hand, although {claims[0].reason}."
        return Note(OWNER, "waiting", says, "Run the wake playbook for it.")
    closing = member.record.claim
    leaves_it_off = closing and (closing.want is Want.CLOSED or closing.status is ClaimStatus.MET)
    if claims and closing and leaves_it_off and member.record.power.state is PowerState.OFF:
        says = f"It is not woken, because {closing.reason}, although {claims[0].reason}."
        return Note(OWNER, "waiting", says, "It is woken once that has ended. The wake playbook does it now.")
    return Note(OWNER)
