"""One machine's repair. Pure: it reads a situation, and says which claims and chores follow from it.

fault --> waiting --> reboot, later a power cycle --> verifying --> probation --> done
            ^  |                  |                       |             |
            |  +--> needs a person (no attempt left, no way, or a hardware fault)
            +---------------------+---- it did not help --+-------------+
"""

from __future__ import annotations

from msgspec.structs import replace

from ..engine.claims import Claim, ClaimStatus, Restart, Want, Withdrawal
from ..engine.record import Failure, PowerState
from ..engine.state import Edit
from ..gpu_health.conditions import MISMATCH
from . import words
from .diagnosis import absent_gpus, symptom_of, who_has_it, why_not_healthy
from .situation import Chore, Memory, Situation, Verdict
from .state import OWNER, STEP_OWNER, Cause, Kind, Repair, Stage, Way, note_of, repair_of

# Evidence that cannot be saved delays a repair, and does not prevent it.
_EVIDENCE_SECONDS = 60
_MOST_STAGES_AT_ONCE = 4


class Review:
    def __init__(self, situation: Situation, memory: Memory) -> None:
        """`memory` is changed in place."""
        self._at, self._memory, self._limits = situation, memory, situation.limits
        self._record, self._node = situation.record, situation.node
        self._booted = self._node.has_booted_since(self._record)
        self._taken = situation.conflict or who_has_it(self._node, self._record)
        self._step = self._record.claim_of(STEP_OWNER)
        self.repair = repair_of(self._record)
        self.chore: Chore | None = None
        self._follow_boot()
        self.symptom = symptom_of(self._node, self._record, situation.promised, awaits_gpus=memory.awaits_gpus)
        self._cause = self._confirmed(self.symptom)
        # Whoever was logged in may be restarting it, or have it open on the bench.
        is_down = not (self._booted or self._taken or situation.silence_explained or situation.paused)
        self._may_be_starting = self._lasted("down", is_down) < self._limits.unreachable and not self._booted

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
        repair, now = self.repair, self._at.now
        if repair.stage is Stage.PROBATION and now - repair.since >= self._limits.probation:
            self._end()
        elif self._cause and self._at.consent and not (self._taken and not self._node.marks.cordoned):
            if repair.stage is Stage.PROBATION and repair.tried:
                repair.setback = "the fault came back"
            else:
                self.repair = repair = Repair(attempts=repair.attempts, began=now)
            repair.cause = self._cause
            self._enter(Stage.WAITING)

    def _wait(self) -> None:
        repair, at = self.repair, self._at
        repair.cause = self._cause or repair.cause
        has_restarted = self._booted and self._node.boot_id != repair.boot_id
        # After an attempt that did not help, a fault need not show: the test pod may be what failed.
        is_gone = not self.symptom and (self._booted or not repair.closed) and not (repair.tried and repair.closed)
        if at.consent is None and repair.closed:
            self._open()
        elif not repair.closed and (is_gone or has_restarted or at.consent is None):
            self._end()
        elif (is_gone or has_restarted) and not self._taken:
            self._enter(Stage.VERIFYING)
        elif barred := self._why_barred():
            repair.waits_for = barred
        elif (self._cause or repair.closed) and not self._may_be_starting:
            repair.closed = True
            self._prepare_attempt()

    def _follow_attempt(self) -> None:
        repair, step = self.repair, self._step
        # A driver that is built at boot takes longer than the engine waits for devices.
        lacks_devices = step and step.status is ClaimStatus.FAILED and self._record.failure is Failure.DEVICES
        if step and (step.status is ClaimStatus.MET or lacks_devices):
            self._step = replace(step, status=ClaimStatus.MET)
            self._enter(Stage.VERIFYING)
        elif step is None or (step.status is ClaimStatus.FAILED and step.acted):
            self._did_not_help(_clause(self._record.problem or self._record.reason))
        elif step.status is ClaimStatus.FAILED and self._record.failure:
            repair.refused, repair.setback = (*repair.refused, repair.tried[-1]), _why_it_stays_on(self._record.reason)
            self._take_attempt_back()
        elif step.status is ClaimStatus.FAILED:
            self._take_attempt_back()
            repair.waits_for = _why_it_stays_on(self._record.reason)
            repair.not_before = self._at.now + self._at.retry_seconds
        elif not step.acted:
            has_passed = self._booted and not self.symptom and len(repair.tried) == 1
            if has_passed or self._may_be_starting or self._why_barred() or self._at.consent is None:
                self._take_attempt_back()

    def _verify(self) -> None:
        memory, limits = self._memory, self._limits
        trouble = why_not_healthy(self._node, self._record, self._at.promised)
        healthy_for = self._lasted("healthy", not trouble)
        waited = self._lasted("verifying", not self._taken)
        if self._at.consent is None:
            self._open()
        elif self._taken:
            memory.was_healthy = False
        elif self._cause and (self._cause.kind is Kind.HARDWARE or memory.was_healthy):
            self._did_not_help("the fault came back")
        elif trouble and waited > limits.verify:
            self._did_not_help(trouble)
        elif not trouble:
            memory.was_healthy = True
            if healthy_for >= limits.settle:
                self._run_test_pod(healthy_for - limits.settle)

    def _await_person(self) -> None:
        repair = self.repair
        is_back = repair.cause is not None and repair.cause.kind is Kind.UNREACHABLE and self._booted
        if self._node.repaired == repair.ticket:
            cause = repair.cause if self._booted else Cause(Kind.UNREACHABLE, "it was handed back, and is not Ready")
            self.repair = Repair(began=repair.began, cause=cause, closed=True)
            self._enter(Stage.VERIFYING if self._booted else Stage.WAITING)
        elif is_back and not repair.tried:
            repair.refused = ()
            self._enter(Stage.VERIFYING)
        else:
            self._drain_for_person()

    # Attempts.

    def _why_barred(self) -> str:
        at = self._at
        unreachable = "" if self._booted else at.silence_explained
        return self._taken or at.paused or unreachable or (words.DRY_RUN if self._limits.dry_run else "")

    def _prepare_attempt(self) -> None:
        repair, at, way = self.repair, self._at, self._next_way()
        if not self._is_done(Chore.SAVE_EVIDENCE) and self._lasted("evidence", True) < _EVIDENCE_SECONDS:
            self.chore = Chore.SAVE_EVIDENCE
        elif repair.cause and repair.cause.kind is Kind.HARDWARE:
            self._give_up("no restart cures a hardware fault")
        elif len(repair.attempts) >= self._limits.attempts:
            spent = f"it has had its {self._limits.attempts} attempt(s) in {self._limits.window / 3600:g} h"
            self._give_up(f"{repair.setback}, and {spent}" if repair.setback else spent)
        elif way is None:
            self._give_up(repair.setback or "it has no way to be restarted")
        elif at.now < repair.not_before or self._record.operation:
            return
        elif not at.has_turn:
            repair.waits_for = words.TURN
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
        """It is counted in the write that stores its claim, and so before anything is done for it."""
        repair, consent, power, is_cold = self.repair, self._at.consent, self._at.power, way is Way.POWER_CYCLE
        repair.attempts, repair.tried = (*repair.attempts, self._at.now), (*repair.tried, way)
        self._enter(Stage.POWER_CYCLING if is_cold else Stage.REBOOTING)
        restart = Restart(
            cold=is_cold,
            may_cut_power=bool(is_cold and consent and consent.cut_power and power.can_cut_power),
            fences=bool(is_cold and consent and consent.out_of_service_taint and not self._booted),
        )
        self._step = Claim(STEP_OWNER, Want.REBOOT, "it is being repaired", lasting=True, restart=restart)

    def _take_attempt_back(self) -> None:
        """Nothing was sent to the machine."""
        repair, boot_id = self.repair, self.repair.boot_id
        repair.attempts, repair.tried = repair.attempts[:-1], repair.tried[:-1]
        self._enter(Stage.WAITING)
        repair.boot_id = boot_id

    def _did_not_help(self, why: str) -> None:
        repair = self.repair
        repair.setback, repair.cause = why, self._cause or repair.cause
        if not repair.tried and not self.symptom and self._booted:
            self._give_up(why)
        else:
            self._enter(Stage.WAITING)

    def _run_test_pod(self, seconds: float) -> None:
        report = self._memory.reports.get(Chore.RUN_TEST_POD)
        if self._limits.test_pod is None or self._is_done(Chore.RUN_TEST_POD):
            self._open()
        elif report and report.verdict is Verdict.FAILED:
            self._did_not_help(f"the test pod failed ({report.detail})")
        elif report and seconds > self._limits.verify and report.verdict is Verdict.RUNNING:
            self._did_not_help(f"the test pod did not finish in {self._limits.verify:g} s")
        elif report and seconds > self._limits.verify:
            # Another restart would not mend a wrong image name or a quota.
            self._give_up(f"the test pod could not be started ({report.detail})")
        else:
            self.chore = Chore.RUN_TEST_POD

    def _drain_for_person(self) -> None:
        """Its pods should not wait on a broken GPU. A machine that is off is not woken for that."""
        repair, step, at = self.repair, self._step, self._at
        may_drain = self._booted and not (repair.drained or self._why_barred()) and at.consent is not None
        if step and step.status is not ClaimStatus.OPEN:
            repair.drained, repair.not_before = step.status is ClaimStatus.MET, at.now + at.retry_seconds
            self._step = None
        elif not may_drain:
            self._step = None
        elif step is None and at.has_turn and at.now >= repair.not_before:
            self._step = Claim(STEP_OWNER, Want.EXCLUSIVE, "it needs a person", lasting=True)

    # Changes of stage.

    def _enter(self, stage: Stage) -> None:
        repair, memory = self.repair, self._memory
        repair.stage, repair.since, repair.boot_id = stage, self._at.now, self._node.boot_id
        repair.waits_for, repair.not_before = "", 0
        memory.reports, memory.was_healthy = {}, False
        for timer in ("evidence", "healthy", "verifying"):
            memory.timers.pop(timer, None)
        # The claim that was met keeps the turn, until the machine has shown that restarting helps.
        if stage is not Stage.VERIFYING:
            self._step = None

    def _give_up(self, why: str) -> None:
        self.repair.setback = why
        self._enter(Stage.NEEDS_PERSON)

    def _open(self) -> None:
        self.repair.closed, self.repair.refused, self.repair.setback = False, (), ""
        self._enter(Stage.PROBATION)

    def _end(self) -> None:
        self._enter(Stage.NONE)
        self.repair = Repair(attempts=self.repair.attempts)

    # What is known.

    def _follow_boot(self) -> None:
        memory, node = self._memory, self._node
        if memory.boot_id and node.boot_id != memory.boot_id:
            memory.faults_at_boot, memory.awaits_gpus = node.health.faults, True
            memory.timers.pop("old faults", None)
        memory.boot_id = node.boot_id
        memory.awaits_gpus = memory.awaits_gpus and bool(absent_gpus(node, self._record, self._at.promised))

    def _confirmed(self, symptom: Cause | None) -> Cause | None:
        """The symptom, once it has lasted long enough to act on."""
        memory, limits, node, kind = self._memory, self._limits, self._node, symptom and symptom.kind
        # A quick reboot leaves the Node Ready, and its conditions as they were until the detector has started.
        is_old = bool(node.health.faults) and node.health.faults == memory.faults_at_boot
        # While many are silent the wait starts anew, so that the last to come back is not taken for hung.
        is_silent = kind is Kind.UNREACHABLE and not (self._taken or self._at.silence_explained or self._at.paused)
        waits = (
            ("old faults", is_old, limits.verify),
            ("silent", is_silent, limits.unreachable),
            # It shows as soon as a package is unpacked, while the new driver may still be being built.
            ("mismatch", kind is Kind.GPU and symptom is not None and MISMATCH in symptom.text, limits.verify),
            ("GPU missing", kind is Kind.GPU_MISSING, limits.verify),
        )
        too_new = [self._lasted(timer, running) < needed and running for timer, running, needed in waits]
        return None if any(too_new) or (kind is Kind.UNREACHABLE and not is_silent) else symptom

    def _lasted(self, timer: str, running: bool) -> float:
        if not running:
            self._memory.timers.pop(timer, None)
            return 0
        return self._at.connected_time - self._memory.timers.setdefault(timer, self._at.connected_time)

    def _is_done(self, chore: Chore) -> bool:
        report = self._memory.reports.get(chore)
        return report is not None and report.verdict is Verdict.DONE

    def _edits(self) -> list[Edit]:
        repair, record = self.repair, self._record
        reason = "it needs a person" if repair.stage is Stage.NEEDS_PERSON else "it is being repaired"
        closed = Claim(OWNER, Want.CLOSED, reason, lasting=True) if repair.closed else None
        note = note_of(repair, words.says(repair, self._limits.attempts), words.fix(repair, self._at.name))
        edits: list[Edit] = [] if note == (record.note_of(OWNER) or note_of(Repair(), "", "")) else [note]
        for owner, claim in ((OWNER, closed), (STEP_OWNER, self._step)):
            if claim != record.claim_of(owner):
                edits.append(claim or Withdrawal(owner))
        return edits


def _clause(sentence: str) -> str:
    return sentence[:1].lower() + sentence[1:]


def _why_it_stays_on(reason: str) -> str:
    return _clause(reason.removeprefix("It stays on: "))
