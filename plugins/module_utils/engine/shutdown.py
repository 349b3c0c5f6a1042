"""A shutdown by hand: the claims that it makes, and what it can tell its user."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from ..errors import MetalwakeError
from ..power.control import PowerReading
from .claims import SHUT_DOWN, Claim, Want
from .formats import FORMAT_VERSION
from .machine import Machine
from .module_run import ModuleRun, TakenOver
from .observations import SIGNS_OF_LIFE, may_be_restarting
from .record import Failure, PowerState, Step
from .state import Job, Result


class OutOfReach(MetalwakeError):
    """The machine may be on, and nothing was changed."""


class StaysOn(MetalwakeError):
    """Nothing was sent to the machine, and its Node is unchanged."""


class NotSeenOff(MetalwakeError):
    """The machine may be on or off. It stays marked as shut down, since it may still go off."""


class ShutdownByHand:
    def __init__(
        self,
        run: ModuleRun,
        can_log_in: Callable[[], bool],
        refuse_if_unwise: Callable[[bool], None],
        can_see_it_go: Callable[[], bool] = lambda: True,
    ) -> None:
        """`refuse_if_unwise` raises if the machine should stay on. It is told whether one can log in."""
        self._run, self._can_log_in = run, can_log_in
        self._refuse_if_unwise, self._can_see_it_go = refuse_if_unwise, can_see_it_go
        self._found = run.record
        self.changed = False

    def run(self, *, reachable: bool, without_login: bool) -> bool:
        """Returns whether it was off already. `without_login` lets it go on when it is not `reachable`."""
        run = self._run
        try:
            was_off = self._shut_down(reachable and run.record.step is not Step.POWER_OFF, without_login)
        except NotSeenOff:
            with suppress(MetalwakeError):
                run.leave(self._withdraw)
            raise
        except TakenOver as error:
            raise NotSeenOff(str(error)) from error
        except MetalwakeError as error:
            if run.record.runner != run.id:
                raise
            raise StaysOn(f"{str(error).rstrip('.')}.{self._undo()}") from error
        try:
            if run.record.runner == run.id:
                run.leave(self._withdraw)
        except TakenOver as error:
            raise NotSeenOff(str(error)) from error
        except MetalwakeError as error:
            # The mark was stored before the power-off.
            run.warnings.add(f"That {run.machine.name} is off could not be stored: {error}")
        return was_off

    def _shut_down(self, reachable: bool, without_login: bool) -> bool:
        run = self._run
        reading = None if reachable or self._is_being_switched() else run.probe_now()
        if reading and self._is_marked_and_off(reading):
            return True
        if not reachable and (reading is None or self._may_be_off(reading)):
            run.take(self._keep_off)
            self.changed = not self._found.shut_down
            run.follow(lambda: self._has_settled(without_login), 0 if run.dry else run.timing.power_off)
            if self._is_off():
                return True
            reachable = run.record.step is not Step.POWER_OFF and self._can_log_in()
            if not (reachable or without_login or run.dry):
                raise NotSeenOff(f"it cannot be reached, and is not seen to be off{self._doubt()}")
        elif not (reachable or without_login):
            raise OutOfReach
        if reachable or without_login:
            self._refuse_if_unwise(reachable)
        self.changed = True
        if not run.dry:
            self._power_off(without_login)
        return False

    def _is_being_switched(self) -> bool:
        record, node = self._found, self._run.machine.node
        return record.step is Step.POWER_OFF or (record.step is Step.POWER_ON and not node.has_booted_since(record))

    def _is_marked_and_off(self, reading: PowerReading | Result) -> bool:
        """If this is true, nothing is written, so a repeated shutdown needs only to read."""
        found, machine = self._found, self._run.machine
        # An older release's mark does not say which Ready is left over from before the power-off.
        is_older = found.version < FORMAT_VERSION or not machine.in_cluster
        was_off = is_older or (found.power.state is PowerState.OFF and not machine.node.has_booted_since(found))
        is_off = reading is PowerReading.SWITCH_OFF or (reading is PowerReading.SILENT and was_off)
        # Another module that is at work may wake it in spite of the mark, so the machine must be taken from that one.
        return found.shut_down and is_off and not found.runner

    def _may_be_off(self, reading: PowerReading | Result) -> bool:
        """Decided before anything is written, so that a wrong password cordons no running Node."""
        machine = self._run.machine
        # With nothing but silence to go by, a wrong address would look the same.
        is_known = machine.node.exists or machine.lease.exists
        kubelet_silent = is_known and not machine.node.has_booted_since(self._found)
        return reading is PowerReading.SWITCH_OFF or (reading not in SIGNS_OF_LIFE and kubelet_silent)

    def _is_off(self) -> bool:
        """Only a probe of this run counts, because taking over a machine discards the stored fact that it was off."""
        return self._run.record.power.state is PowerState.OFF and not self._run.record.operation

    def _has_settled(self, without_login: bool) -> bool:
        """A machine that is starting or stopping is waited for."""
        run, record = self._run, self._run.record
        was_seen = (
            self._is_off()
            or run.result(Job.PROBE, *PowerReading, Result.ERROR)
            or run.machine.node.has_booted_since(record)
        )
        if not was_seen or (record.step is Step.POWER_OFF and not without_login):
            return False
        starting = record.step is Step.POWER_ON or may_be_restarting(record.power, run.clock.now(), run.timing.boot)
        # Its kubelet may report before sshd lets anyone in.
        just_booted = self._found.step is Step.POWER_ON and record.power.state is PowerState.ON
        return self._is_off() or without_login or not (starting or just_booted) or self._can_log_in()

    def _power_off(self, without_login: bool) -> None:
        run, timing = self._run, self._run.timing
        claim = Claim(run.id, Want.OFF, "it is being shut down by hand")

        def ask(machine: Machine) -> None:
            self._keep_off(machine)
            if without_login:
                # Whoever forces a machine off does not wait for an earlier request that it has not obeyed.
                machine.edit(operation=None)
            machine.edit(claims=(*(other for other in machine.record.claims if other.owner != run.id), claim), hold="")

        def is_over() -> bool:
            marks = run.machine.node.marks
            if run.store and run.machine.node.exists and not (marks.cordoned and run.record.shut_down):
                return True
            return claim not in run.record.claims or not self._can_see_it_go()

        run.take(ask)
        # The engine's own limits end it sooner, unless it first has to wait for a switch that someone else sent.
        run.follow(is_over, timing.drain + 2 * timing.power_off + timing.boot)
        record = run.record
        if record.power.state is PowerState.OFF and record.shut_down:
            return
        if run.result(Job.POWER_OFF, Result.SENT, Result.ERROR):
            raise NotSeenOff(f"it was told to power off, but is not seen to be off{self._doubt()}")
        if record.step is Step.POWER_OFF and not run.machine.state.memory.unsent:
            raise NotSeenOff("someone else told it to power off, and it is not seen to be off")
        undone = "someone uncordoned it during the drain" if claim in record.claims else "it has restarted meanwhile"
        raise MetalwakeError(record.hold or undone)

    def _doubt(self) -> str:
        done = self._run.result(Job.POWER_OFF, Result.ERROR) or self._run.result(Job.PROBE, Result.ERROR)
        return f" ({done.detail})" if done else ""

    def _keep_off(self, machine: Machine) -> None:
        if not machine.record.shut_down:
            machine.edit(claims=(*machine.record.claims, SHUT_DOWN))

    def _withdraw(self, machine: Machine) -> None:
        """The user has been told of the refusal. It should not also delay Cluster Autoscaler."""
        found, record = self._found, machine.record
        machine.edit(claims=tuple(claim for claim in record.claims if claim.owner != self._run.id))
        if record.power.state is not PowerState.OFF:
            machine.edit(hold=found.hold, no_sleep_before=found.no_sleep_before, refusals=found.refusals)
        if record.failure is Failure.POWER_OFF:
            machine.edit(failure=Failure.NONE, problem="")

    def _undo(self) -> str:
        """The mark of an earlier shutdown stays. Returns what the error should say of the Node."""

        def undo(machine: Machine) -> None:
            self._withdraw(machine)
            if not self._found.shut_down:
                machine.edit(claims=tuple(claim for claim in machine.record.claims if claim != SHUT_DOWN))

        try:
            self._run.leave(undo)
        except MetalwakeError:
            return " Its Node is still cordoned: `wake` undoes that once the API answers."
        return " Its Node is as it was." if self._run.machine.node.exists else ""
