"""Wakes each machine in time to renew its kubelet's certificate. No I/O and no clock; not thread-safe."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from ...plugins.module_utils.cluster.reservations import clock_time
from ...plugins.module_utils.engine.certificate import OWNER, Certificate, certificate_of
from ...plugins.module_utils.engine.claims import Claim, Want, Withdrawal
from ...plugins.module_utils.engine.record import Note
from ...plugins.module_utils.engine.state import Edit
from .fleet import Member
from .groups import NodeGroups, has_booted

_CLAIM = Claim(OWNER, Want.ON, "its kubelet has to renew its certificate", lasting=True)
# A kubelet that has run for this long has asked for a new certificate, if it needs one.
_RENEWAL_SECONDS = 120
# Shares of a certificate's lifetime. For a lifetime of a year, running time is stored about once a day, a wake waits
# two days for room in its group, and people are warned of a wake that is four days late.
_UNSTORED_RUN = 1 / 400
_WAIT_FOR_ROOM = 1 / 200
_LATE = 1 / 100
_LIST_REQUESTS = "kubectl get certificatesigningrequests"


class Renewal(NamedTuple):
    """A kubelet's request for a new certificate. It has no dates while it waits."""

    node: str
    not_before: int = 0
    not_after: int = 0


class Certificates:
    def __init__(self, groups: NodeGroups, would: Callable[[Member, str], None]) -> None:
        self._groups, self._fleet, self._would = groups, groups.fleet, would
        self._usual_life = groups.fleet.config.upkeep.certificate_life
        self._ready_since: dict[Member, tuple[str, float]] = {}

    def review(self, renewals: Sequence[Renewal], now: float) -> None:
        members = [one for one in self._fleet.members.values() if not (one.unreadable or one.record.runner)]
        issued = {one.node: one for one in sorted(renewals) if one.not_after}
        waiting = {one.node for one in renewals} - issued.keys()
        due = [one for one in members if self._review(one, issued.get(one.name), one.name in waiting, now)]
        # In a fleet that was set up on one day, all certificates are due on the same day.
        starting = sum(_CLAIM in one.record.claims and bool(one.record.operation) for one in members)
        for member in due:
            if starting < self._fleet.config.repair.at_once and self._may_wake(member, now):
                starting += 1
                if self._fleet.config.dry_run:
                    self._would(member, f"wake it: {_CLAIM.reason}")
                else:
                    self._fleet.advance(member, _CLAIM, now)

    def _review(self, member: Member, issued: Renewal | None, is_waiting: bool, now: float) -> bool:
        """Returns whether it should be woken."""
        record, is_on = member.record, has_booted(member)
        edits: list[Edit]
        if self._usual_life and member.config.sleeps and member.node.exists:
            known = self._observed(member, issued, now)
            # A request stays for a day. One that was made before a renewal that we know of is left over.
            is_waiting = is_waiting and is_on and (known.renewal_is_missing or not known.not_after)
            is_due = is_waiting or now >= known.wake_at(self._usual_life)
            note = self._note(known, is_on=is_on, is_waiting=is_waiting, now=now)
        else:
            is_due, note = False, Note(OWNER)
        edits = [note] if note != (record.note_of(OWNER) or Note(OWNER)) else []
        is_claimed = _CLAIM in record.claims
        if is_claimed and not is_due:
            edits.append(Withdrawal(OWNER))
        elif is_due and is_on and not is_claimed:
            edits.append(_CLAIM)
        if edits and not self._fleet.config.dry_run:
            self._fleet.advance(member, edits, now)
        return is_due and not (is_on or is_claimed)

    def _observed(self, member: Member, issued: Renewal | None, now: float) -> Certificate:
        record, known = member.record, certificate_of(member.record)
        if issued and issued.not_before > known.not_before:
            return Certificate(issued.not_before, issued.not_before, issued.not_after)
        if not known.kubelet_ran_at:
            return Certificate(int(now if has_booted(member) else record.since or now))
        ready_id = member.node.ready_id if has_booted(member) else ""
        if self._ready_since.get(member, ("",))[0] != ready_id:
            self._ready_since[member] = ready_id, now
        has_run = ready_id and now - self._ready_since[member][1] >= _RENEWAL_SECONDS
        is_outdated = now - known.kubelet_ran_at > _UNSTORED_RUN * known.life(self._usual_life)
        return replace(known, kubelet_ran_at=int(now)) if has_run and is_outdated else known

    def _note(self, known: Certificate, *, is_on: bool, is_waiting: bool, now: float) -> Note:
        usual, data = self._usual_life, msgspec.Raw(msgspec.json.encode(known))
        if is_waiting and now - known.kubelet_ran_at < _UNSTORED_RUN * known.life(usual) + _RENEWAL_SECONDS:
            says = "It stays on, because its kubelet waits for a new certificate."
            return Note(OWNER, "waiting", says, f"If that lasts, approve its request: {_LIST_REQUESTS}", data)
        if known.renewal_is_missing:
            says = f"Its kubelet's certificate expires at {clock_time(known.not_after)}, and no renewal was seen."
            return Note(OWNER, "not-renewed", says, f"Look at its kubelet's log, and at: {_LIST_REQUESTS}", data)
        if not is_on and now > known.wake_at(usual) + _LATE * known.life(usual):
            says = f"Its kubelet's certificate may expire at {clock_time(known.may_expire_at(usual))} while it is off."
            return Note(OWNER, "due", says, "Run the wake playbook for it, and leave it on for some minutes.", data)
        return Note(OWNER, data=data)

    def _may_wake(self, member: Member, now: float) -> bool:
        """Unlike a wake for a pod, a wake for the certificate also applies to a machine that is cordoned."""
        is_free = member.record.want is None and not (member.conflict or member.record.no_wake_before)
        return is_free and (self._groups.has_room(self._groups.pool_of(member), now) or self._cannot_wait(member, now))

    def _cannot_wait(self, member: Member, now: float) -> bool:
        """A group may never have room. One machine too many for some minutes is better than losing that machine."""
        known, others = certificate_of(member.record), self._groups.pool_of(member).members
        is_late = now > known.wake_at(self._usual_life) + _WAIT_FOR_ROOM * known.life(self._usual_life)
        return is_late and not any(_CLAIM in one.record.claims for one in others)
