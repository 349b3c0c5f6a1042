"""One machine's repair. Pure: it reads a situation, and says which claims and chores follow from it.

fault --> waiting --> reboot, later a power cycle --> verifying --> probation --> done
            ^  |                  |                       |             |
            |  +--> needs a person (no attempt left, no way, or a hardware fault)
            +---------------------+---- it did not help --+-------------+
"""

from __future__ import annotations

from msgspec.structs import replace

from ..engine.claims import Claim, ClaimStatus, Restart, Want, Withdrawal
from ..engine.record import PowerState
from ..engine.state import Edit
from . import words
from .diagnosis import absent_gpus
from .findings import Findings
from .situation import Chore, Memory, Situation, Verdict
from .state import OWNER, STEP_OWNER, Cause, Kind, Repair, Stage, Way, note_of, repair_of

# Evidence that cannot be saved delays a repair, and does not prevent it.
_EVIDENCE_SECONDS = 60
_LONGEST_RETRY = 10  # As a multiple of the first pause.
_MOST_STAGES_AT_ONCE = 4


class Review:
    def __init__(self, situation: Situation, memory: Memory) -> None:
        """`memory` is changed in place."""
        self._at, self._memory, self._limits = situation, memory, situation.limits
        self._record, self._node = situation.record, situation.node
        self._step = self._record.claim_of(STEP_OWNER)
        self.repair = repair_of(self._record)
        self.chore: Chore | None = None
        if (
            self._at.consent
            and self._node.working_devices
            and not absent_gpus(self._node, self._record, situation.promised)
        ):
            self.repair.gpus_seen_in = self._node.boot_id
        self._seen = Findings(situation, memory, self.repair)

    def run(self) -> list[Edit]:
        """The changes to the record, which must be stored together."""
        repair = self.repair
        repair.attempts = repair.attempts_within(self._limits.window, self._at.now)
        stages = {
            Stage.NONE: self._watch,
            Stage.WAITING: self._wait,
            Stage.REBOOTING: self._follow_attempt,
            Stage.POWER_CYCLING: self._follow_attempt,
            Stage.VERIFYING: self._verify,
            Stage.PROBATION: self._watch,
            Stage.NEEDS_PERSON: self._await_person,
        }
        for _round in range(_MOST_STAGES_AT_ONCE):
            stage, self.chore = self.repair.stage, None
            stages[stage]()
            if self.repair.stage is stage:
                break
        if words.outcome(self.repair) and not self._is_done(Chore.RECORD_OUTCOME):
            self.chore = self.chore or Chore.RECORD_OUTCOME
        return self._edits()

    # The stages.

    def _watch(self) -> None:
        repair, seen, now = self.repair, self._seen, self._at.now
        # So that status can say why nothing is done.
        cause = seen.cause or (seen.symptom if seen.shares_silence and repair.stage is Stage.NONE else None)
        if repair.stage is Stage.PROBATION and now - repair.since >= self._limits.probation:
            self._end()
        elif cause and self._at.consent and not (seen.taken and not self._node.marks.cordoned):
            if repair.stage is Stage.PROBATION and repair.tried:
                repair.setback, repair.cause = "the fault came back", cause
            else:
                self.repair = Repair(attempts=repair.attempts, gpus_seen_in=repair.gpus_seen_in, began=now, cause=cause)
            self._enter(Stage.WAITING)

    def _wait(self) -> None:
        repair, seen = self.repair, self._seen
        self._note_cause()
        has_restarted = seen.booted and self._node.boot_id != repair.boot_id
        if self._at.consent is None and repair.closed:
            self._open()
        elif not repair.closed and (not seen.symptom or has_restarted or self._at.consent is None):
            self._end()
        elif repair.closed and (self._has_passed() or has_restarted) and not repair.is_hardware:
            self._enter(Stage.VERIFYING)
        elif barred := self._why_barred():
            repair.waits_for, repair.delays = barred, 0
        else:
            repair.waits_for = repair.waits_for if repair.delays else ""
            is_sure = seen.cause or (repair.closed and (repair.is_hardware or not (seen.booted and seen.symptom)))
            if is_sure and not seen.may_be_starting:
                repair.closed = True
                self._prepare_attempt()

    def _follow_attempt(self) -> None:
        repair, step = self.repair, self._step
        self._note_cause()
        if step is None:
            self._did_not_help("its restart was called off")
        elif step.status is ClaimStatus.OPEN:
            self._oversee(step)
        elif step.status is ClaimStatus.MET or step.boot_id != self._node.boot_id:
            # The engine's checks are short. A driver that is built at boot takes longer.
            self._step = replace(step, status=ClaimStatus.MET)
            self._enter(Stage.VERIFYING)
        elif step.acted:
            self._did_not_help(_clause(self._record.problem or self._record.reason))
        elif self._record.failure:
            repair.refused, repair.setback = (*repair.refused, repair.tried[-1]), _why_it_stays_on(self._record.reason)
            self._take_attempt_back()
        else:
            delays = repair.delays
            self._take_attempt_back()
            repair.waits_for, repair.delays = _why_it_stays_on(self._record.reason), delays + 1
            repair.not_before = self._at.now + self._at.retry_seconds * min(delays + 1, _LONGEST_RETRY)

    def _oversee(self, step: Claim) -> None:
        repair, is_barred = self.repair, self._why_barred() or self._at.consent is None
        if not step.acted:
            if is_barred or repair.is_hardware or self._has_passed() or self._seen.may_be_starting:
                self._take_attempt_back()
            return
        repair.waits_for, repair.delays = "", 0
        # A switch that was already sent is followed to its end, but the power is not cut.
        if is_barred:
            self._step = replace(step, restart=replace(step.restart, may_cut_power=False))

    def _verify(self) -> None:
        repair, seen, memory, limits = self.repair, self._seen, self._memory, self._limits
        self._note_cause()
        trouble, is_unreported = seen.trouble, self._node.health.unreported
        healthy_for = seen.lasted("healthy", not (trouble or is_unreported or seen.taken))
        waited, repair.waits_for = seen.lasted("verifying", not seen.taken), seen.taken
        if self._at.consent is None:
            self._open()
        elif seen.taken:
            memory.was_healthy, self._step = False, None
        elif repair.is_hardware or (seen.cause and memory.was_healthy):
            self._did_not_help("the fault came back")
        elif trouble and waited > limits.verify:
            self._did_not_help(trouble)
        elif is_unreported and waited > limits.verify:
            self._give_up("the health of its GPUs is not reported")
        elif not (trouble or is_unreported):
            memory.was_healthy = True
            if healthy_for >= limits.settle:
                self._run_test_pod()

    def _await_person(self) -> None:
        repair, booted = self.repair, self._seen.booted
        is_back = repair.cause is not None and repair.cause.kind is Kind.UNREACHABLE and booted
        if self._node.repaired == repair.ticket:
            cause = Cause(Kind.GPU if booted else Kind.UNREACHABLE, "it was handed back, and is not yet healthy")
            self.repair = Repair(began=repair.began, cause=cause, closed=True, vouched_for=True)
            self._enter(Stage.VERIFYING if booted else Stage.WAITING)
        elif is_back and not repair.tried:
            repair.refused = ()
            self._enter(Stage.VERIFYING)
        else:
            self._drain_for_person()

    def _note_cause(self) -> None:
        """A hardware fault is never replaced by a later cause, because a reboot erases the sign of it."""
        if self._seen.cause and not self.repair.is_hardware:
            self.repair.cause = self._seen.cause

    def _has_passed(self) -> bool:
        return not (self._seen.symptom or self._seen.trouble or self.repair.test_failed)

    # Attempts.

    def _why_barred(self) -> str:
        at = self._at
        unreachable = "" if self._seen.booted else at.silence_explained
        return self._seen.taken or at.paused or unreachable or (words.DRY_RUN if self._limits.dry_run else "")

    def _prepare_attempt(self) -> None:
        repair, at, way = self.repair, self._at, self._next_way()
        if not self._is_done(Chore.SAVE_EVIDENCE) and self._seen.lasted("evidence", True) < _EVIDENCE_SECONDS:
            self.chore = Chore.SAVE_EVIDENCE
        elif repair.is_hardware:
            self._give_up("no restart cures a hardware fault")
        elif len(repair.attempts) >= self._limits.attempts:
            spent = f"it has had its {self._limits.attempts} attempt(s) in {self._limits.window / 3600:g} h"
            self._give_up(f"{repair.setback}, and {spent}" if repair.setback else spent)
        elif way is None:
            self._give_up(repair.setback or "it has no way to be restarted")
        elif at.now < repair.not_before or self._record.operation:
            return
        elif at.turn_is_with:
            repair.waits_for = f"{words.TURN} {at.turn_is_with}"
        else:
            self._attempt(way)

    def _next_way(self) -> Way | None:
        """The gentler way first."""
        power, repair = self._at.power, self.repair
        if self._record.power.state is PowerState.OFF:
            ways = [Way.POWER_CYCLE] if power.can_power_on else []
        else:
            ways = [Way.REBOOT] * power.can_reboot + [Way.POWER_CYCLE] * power.can_power_cycle
        possible = [way for way in ways if way not in repair.refused]
        return possible[-1 if repair.tried else 0] if possible else None

    def _attempt(self, way: Way) -> None:
        """An attempt is counted in the write that stores its claim, and so before anything is done for it."""
        repair, consent, power, is_cold = self.repair, self._at.consent, self._at.power, way is Way.POWER_CYCLE
        repair.attempts, repair.tried = (*repair.attempts, self._at.now), (*repair.tried, way)
        # Another try at a machine that has a hold is not reported until it gets past the hold.
        waits_for, delays = repair.waits_for, repair.delays
        self._enter(Stage.POWER_CYCLING if is_cold else Stage.REBOOTING)
        repair.waits_for, repair.delays = waits_for if delays else "", delays
        restart = Restart(
            cold=is_cold,
            may_cut_power=bool(is_cold and consent and consent.cut_power and power.can_cut_power),
            fences=bool(is_cold and consent and consent.out_of_service_taint and not self._seen.booted),
        )
        self._step = Claim(STEP_OWNER, Want.REBOOT, "it is being repaired", lasting=True, restart=restart)

    def _take_attempt_back(self) -> None:
        """Nothing was sent to the machine."""
        repair, boot_id = self.repair, self.repair.boot_id
        repair.attempts, repair.tried = repair.attempts[:-1], repair.tried[:-1]
        self._enter(Stage.WAITING)
        repair.boot_id = boot_id

    def _did_not_help(self, why: str) -> None:
        repair, seen = self.repair, self._seen
        repair.setback = why
        if seen.booted and not (repair.tried or seen.symptom or repair.is_hardware):
            self._give_up(why)
        else:
            self._enter(Stage.WAITING)

    def _run_test_pod(self) -> None:
        report, limit = self._memory.reports.get(Chore.RUN_TEST_POD), self._limits.verify
        verdict = report.verdict if report else Verdict.NOT_STARTED
        # The time to pull the image does not count against the test pod's time to run.
        has_run = verdict is Verdict.RUNNING or "test pod runs" in self._memory.timers
        seconds = self._seen.lasted("test pod runs" if has_run else "test pod starts", True)
        if self._limits.test_pod is None or verdict is Verdict.DONE:
            self._open()
        elif report and (verdict is Verdict.FAILED or (verdict is Verdict.RUNNING and seconds > limit)):
            self.repair.test_failed = True
            ending = f"failed ({report.detail})" if verdict is Verdict.FAILED else f"did not finish in {limit:g} s"
            self._did_not_help(f"the test pod {ending}")
        elif report and seconds > limit:
            # Another restart would not mend a wrong image name or a quota.
            self._give_up(f"the test pod could not be started ({report.detail})")
        else:
            self.chore = Chore.RUN_TEST_POD

    def _drain_for_person(self) -> None:
        """Drain a machine that is left for a person, so that its pods do not wait on a broken GPU. A machine that is
        off is not woken for that.
        """
        repair, step, at = self.repair, self._step, self._at
        may_drain = self._seen.booted and not (repair.drained or self._why_barred()) and at.consent is not None
        if step and step.status is not ClaimStatus.OPEN:
            repair.drained, repair.not_before = step.status is ClaimStatus.MET, at.now + at.retry_seconds
            self._step = None
        elif not may_drain:
            self._step = None
        elif step is None and not at.turn_is_with and at.now >= repair.not_before:
            self._step = Claim(STEP_OWNER, Want.EXCLUSIVE, "it needs a person", lasting=True)

    # Changes of stage.

    def _enter(self, stage: Stage) -> None:
        repair, memory = self.repair, self._memory
        repair.stage, repair.since, repair.boot_id = stage, self._at.now, self._node.boot_id
        repair.waits_for, repair.delays, repair.not_before = "", 0, 0
        repair.test_failed = repair.test_failed and stage is not Stage.VERIFYING
        memory.reports, memory.was_healthy = {}, False
        for timer in ("evidence", "healthy", "verifying", "test pod starts", "test pod runs"):
            memory.timers.pop(timer, None)
        # Keep the met claim, and with it this machine's place in the fleet's budget, until the restart is shown to have
        # helped.
        if stage is not Stage.VERIFYING:
            self._step = None

    def _give_up(self, why: str) -> None:
        repair = self.repair
        # It is no longer merely unreachable, so being Ready does not bring it back.
        if self._seen.booted and repair.cause and repair.cause.kind is Kind.UNREACHABLE:
            repair.cause = Cause(Kind.GPU, repair.cause.text)
        repair.setback = why
        self._enter(Stage.NEEDS_PERSON)

    def _open(self) -> None:
        self.repair.closed, self.repair.refused, self.repair.setback = False, (), ""
        self.repair.test_failed = self.repair.vouched_for = False
        self._enter(Stage.PROBATION)

    def _end(self) -> None:
        self._enter(Stage.NONE)
        self.repair = Repair(attempts=self.repair.attempts, gpus_seen_in=self.repair.gpus_seen_in)

    def _is_done(self, chore: Chore) -> bool:
        report = self._memory.reports.get(chore)
        return report is not None and report.verdict is Verdict.DONE

    def _edits(self) -> list[Edit]:
        repair, record = self.repair, self._record
        reason = "it needs a person" if repair.stage is Stage.NEEDS_PERSON else "it is being repaired"
        closed = Claim(OWNER, Want.CLOSED, reason, lasting=True) if repair.closed else None
        note = note_of(
            repair,
            words.says(repair, self._limits.attempts, is_off=record.power.state is PowerState.OFF),
            words.fix(repair, self._at.name),
        )
        edits: list[Edit] = [] if note == (record.note_of(OWNER) or note_of(Repair(), "", "")) else [note]
        for owner, claim in ((OWNER, closed), (STEP_OWNER, self._step)):
            if claim != record.claim_of(owner):
                edits.append(claim or Withdrawal(owner))
        return edits


def _clause(sentence: str) -> str:
    return sentence[:1].lower() + sentence[1:]


def _why_it_stays_on(reason: str) -> str:
    return _clause(reason.removeprefix("It stays on: "))
