"""Repair for the whole fleet: it reviews a machine after each of its steps. No I/O and no clock; not thread-safe."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from ...plugins.module_utils.engine.record import Evidence, Failure, PowerState
from ...plugins.module_utils.engine.state import State
from ...plugins.module_utils.repair.breaker import Breaker
from ...plugins.module_utils.repair.diagnosis import symptom_of, who_has_it
from ...plugins.module_utils.repair.ladder import Review
from ...plugins.module_utils.repair.situation import Chore, Memory, Report, Situation, Verdict
from ...plugins.module_utils.repair.state import OWNER, Repair, Stage, repair_of
from .fleet import Fleet, Member

_CHORE_PAUSE_SECONDS = 2
_UNDER_WAY = (Stage.WAITING, Stage.REBOOTING, Stage.POWER_CYCLING, Stage.VERIFYING)

StartChore = Callable[[Member, Chore, Repair], None]
"""Must not block. Soon do the chore, and call `Repairs.report`."""


@dataclass
class _Watch:
    memory: Memory = field(default_factory=Memory)
    busy: bool = False
    next_chore_at: float = 0


class Repairs:
    def __init__(self, fleet: Fleet, start_chore: StartChore) -> None:
        config = fleet.config
        self._fleet, self._start_chore = fleet, start_chore
        self._limits = replace(config.repair, dry_run=config.repair.dry_run or config.dry_run)
        self._breaker = Breaker(config.repair.max_failing)
        self._watches: dict[Member, _Watch] = defaultdict(_Watch)
        self._promised = {
            member: member.config.needed_devices
            for member in fleet.members.values()
            if member.config.repair is not None
        }
        self._silent_since: dict[Member, float] = {}
        self._counted_all = self._reviewing = False
        fleet.listeners.append(self._follow)

    @property
    def paused(self) -> str:
        """Why a machine that fails is not repaired, when that is because of the others."""
        breaker = self._breaker
        return breaker.why_paused() or (self._why_silence_proves_nothing() if breaker.has_silent_candidates else "")

    def report(self, member: Member, chore: Chore, asked_in: Repair, report: Report, now: float) -> None:
        watch, repair = self._watches[member], repair_of(member.record)
        watch.busy = False
        if (repair.stage, repair.since) == (asked_in.stage, asked_in.since):
            watch.memory.reports[chore] = report
            watch.next_chore_at = now + _CHORE_PAUSE_SECONDS * (report.verdict is not Verdict.DONE)
        self._fleet.advance(member, None, now)

    def _follow(self, member: Member, before: State, now: float) -> None:
        if self._promised:
            # No machine is judged before all are counted.
            for one in (member,) if self._counted_all else self._fleet.members.values():
                self._count(one, now)
            self._counted_all = True
        has_repairs = member.config.repair is not None or member.record.note_of(OWNER)
        is_ours = self._fleet.connected and not (member.unreadable or member.record.runner)
        if has_repairs and is_ours and not self._reviewing:
            self._reviewing = True
            try:
                self._review(member, now)
            finally:
                self._reviewing = False

    def _review(self, member: Member, now: float) -> None:
        watch = self._watches[member]
        review = Review(self._situation(member, now), watch.memory)
        if edits := review.run():
            self._fleet.advance(member, edits, now)
        if review.chore and not (watch.busy or self._fleet.config.dry_run) and now >= watch.next_chore_at:
            watch.busy = True
            self._start_chore(member, review.chore, review.repair)

    def _count(self, member: Member, now: float) -> None:
        record, node, may_repair = member.record, member.node, member.config.repair is not None
        repair = repair_of(record)
        booted, is_free = node.has_booted_since(record), node.exists and not who_has_it(node, record)
        # A machine that just fell silent does not count as asleep. One that is being switched does not count as
        # unready.
        is_asleep = record.sleeps and (record.power.state is PowerState.OFF or not record.power.evidence)
        given_up = is_free and repair.stage is Stage.NEEDS_PERSON
        awake = is_free and (booted or not (is_asleep or record.operation or given_up))
        if given_up:
            # An old case says nothing of what is going wrong now.
            failing = now - repair.since < self._limits.verify
        elif may_repair and is_free:
            symptom = symptom_of(node, record, self._promised[member], awaits_gpus=repair.awaits_gpus(node.boot_id))
            failing = repair.stage in _UNDER_WAY or (awake and (not booted or symptom is not None))
        else:
            failing = False
        self._silent_since.pop(member, None)
        if failing and not booted:
            self._silent_since[member] = record.power.since or now
        unready = (self._may_be_cut_off(member, now) and is_free and not repair.stage) or (awake and not booted)
        self._breaker.note(
            member, awake=awake, unready=unready, may_repair=may_repair, failing=failing, given_up=given_up
        )

    def _may_be_cut_off(self, member: Member, now: float) -> bool:
        """With no BMC to ask, a machine behind a broken switch looks as if it were off.

        Only time tells the two apart.
        """
        record = member.record
        if record.failure not in (Failure.LOST, Failure.WAKE) or record.power.evidence is Evidence.SWITCH:
            return False
        # One that went off long before any other fell silent is not part of the same outage.
        outage_began = min(self._silent_since.values(), default=now) - self._limits.unreachable
        return record.power.since > outage_began and not member.node.has_booted_since(record)

    def _why_silence_proves_nothing(self) -> str:
        fleet = self._fleet
        return self._breaker.why_silence_proves_nothing(
            len(fleet.devices_of_other_nodes), len(fleet.unready_other_nodes)
        )

    def _situation(self, member: Member, now: float) -> Situation:
        fleet, config = self._fleet, member.config
        return Situation(
            name=member.name,
            record=member.record,
            node=member.node,
            power=config.power,
            promised=self._promised.get(member, {}),
            consent=config.repair,
            limits=self._limits,
            now=now,
            connected_time=fleet.connected_time(now),
            retry_seconds=fleet.config.timing.hold_recheck,
            conflict=member.conflict or ("" if member.node.exists else "it has no Node"),
            paused=self._breaker.why_paused(),
            silence_explained=self._why_silence_proves_nothing(),
            turn_is_with="" if fleet.may_disrupt(member) else ", ".join(fleet.disrupted[:3]),
        )
