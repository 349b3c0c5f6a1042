"""A maintenance, step by step: the claims that it makes, and how it leaves the machine as it was found.

Each step is one run of a module, and the user's tasks run between two of them. So a step makes its own claim while it
is the runner, and leaves a lasting one that keeps the machine closed until the next step. The note on the Node says
which run of Ansible may take that step.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Protocol, TypeVar

from msgspec.structs import replace

from ..cluster.client import NODE, ApiError, Cluster, Object, Unreachable
from ..cluster.nodes import edit_node, is_ready
from ..errors import MetalwakeError
from .claims import MAINTENANCE, REPAIR_STEP, SHUT_DOWN, Claim, ClaimStatus, Want
from .machine import Machine
from .maintenance_checks import first_note, is_seen_off, shows_other_boot, what_is_worse
from .maintenance_note import Found, Holder, MaintenanceNote, put_note, read_note, remove_note
from .module_run import ModuleRun
from .node import view_of
from .record import Cordon, Failure, PowerState, Record, Step

# An API server that runs on the machine comes and goes with the user's tasks, and for a while after a boot.
API_PATIENCE_SECONDS = 120

_REASON = "it is in maintenance"
_CLOSED = Claim(MAINTENANCE, Want.CLOSED, _REASON, lasting=True)
# A claim that is met counts against the service's budget, so no repair drains a second machine meanwhile.
_DRAINED = Claim(MAINTENANCE, Want.EXCLUSIVE, _REASON, lasting=True, status=ClaimStatus.MET)
_SWITCHES = (Step.POWER_OFF, Step.REBOOT)
_POLL_SECONDS = 1
_LONGEST_REASON = 600
_T = TypeVar("_T")


class NotBegun(MetalwakeError):
    """The maintenance has not begun, and the machine is unchanged."""


class Locked(NotBegun):
    """Another run has the machine, and may still be at work."""


class NotOurs(MetalwakeError):
    """Another run has the machine, or someone has handed it back. This run must not change it any more."""


class Failed(MetalwakeError):
    """The maintenance has failed, and the machine stays cordoned."""


class Host(Protocol):
    """What a maintenance asks of the machine itself, and of the controller."""

    def can_log_in(self) -> bool: ...
    def boot_id(self) -> str: ...
    def refuse_if_unwise(self, *, reachable: bool, is_off: bool) -> None:
        """Raises if the machine should be left alone."""

    def has_ended(self, holder: Holder) -> bool:
        """Whether that run is known to be over."""


class Maintenance:
    def __init__(self, run: ModuleRun, cluster: Cluster, host: Host, holder: Holder, time_limit: float) -> None:
        """For one step. `time_limit` is how long the user's tasks may take before the next."""
        self._run, self._cluster, self._host = run, cluster, host
        self._holder, self._time_limit = holder, time_limit
        self._name, self._before = run.machine.name, run.record
        self.changed = False

    def drain(self, *, reachable: bool, take_over: bool = False) -> MaintenanceNote:
        """Store what is found, wake the machine if need be, and drain it."""
        run = self._run
        node = self._node()
        earlier = self._require_free(node, take_over=take_over)
        _require_no_repair(run.record)
        if not (run.dry or run.machine.stores_steps):
            raise NotBegun(run.machine.unreadable or "Its autoscaler is an older release. Run site.yml first")
        reachable = reachable and run.record.step not in _SWITCHES
        silent = not (reachable or run.record.step in (*_SWITCHES, Step.POWER_ON))
        is_off = silent and is_seen_off(run.probe_now(), run.machine.node, run.record)
        if silent and not (is_off or earlier):
            raise NotBegun("it cannot be reached, and is not seen to be off")

        def note_for(node: Object) -> MaintenanceNote:
            note = self._require_free(node, take_over=take_over) or first_note(node, self._holder, is_off=is_off)
            found = Found.SHUT_DOWN if view_of(node).shut_down else note.found
            return replace(note, found=found, holder=self._holder, failure="")

        self._host.refuse_if_unwise(reachable=reachable, is_off=is_off)
        if reachable and not run.dry:
            # Pods cannot end without their kubelet. It may be about to start.
            self._await_ready()
        self.changed = True
        if run.dry:
            return note_for(node)
        self._store_note(note_for, "it is being drained", self._longest_step())
        try:
            with self._recording_failure():
                self._have(Want.EXCLUSIVE, _CLOSED)
                self._await_login()
                # It may only just have come up, and a hold may have begun during the drain.
                self._host.refuse_if_unwise(reachable=True, is_off=False)
                return self._pause("its tasks are running")
        except NotBegun:
            self.changed = False
            self._edit(lambda node: put_note(node, earlier) if earlier else self._remove_note(node))
            raise

    def reboot(self) -> None:
        with self._recording_failure():
            self._go_on("it is being rebooted")
            self._have(Want.REBOOT, _DRAINED)
            self._await_login()
            self._pause("its tasks are running")

    def restore(self) -> Found:
        """Make sure that the machine works, and leave it as it was found."""
        with self._recording_failure():
            note = self._go_on("it is being checked")
            self._await_ready()
            self._wait(lambda: what_is_worse(self._node(), note), self._run.timing.devices)
            if note.found is not Found.ON:
                self._go_on("it is being powered off")
                self._have(Want.OFF, _DRAINED, *([SHUT_DOWN] if note.found is Found.SHUT_DOWN else []))
            self._let_go(self._run.timing.devices)
            return note.found

    def fail(self, reason: str) -> None:
        """Record that the user's tasks have failed. Always raises."""
        with self._recording_failure():
            raise MetalwakeError(reason)

    def hand_back(self, *, take_over: bool = False) -> None:
        """End a maintenance that did not finish. This checks nothing, and switches nothing."""
        run = self._run
        note = self._require_free(self._node(), take_over=take_over)
        self.changed = bool(note) or any(claim.owner == MAINTENANCE for claim in run.record.claims)
        if run.dry or not self.changed:
            return

        def ours(node: Object) -> MaintenanceNote:
            # Someone who removed the note by hand has left the cordon as they want it.
            left = self._require_free(node, take_over=take_over) or first_note(node, self._holder, is_off=False)
            return replace(left, holder=self._holder, failure="")

        self._store_note(ours, "it is being handed back", self._longest_step())
        with self._recording_failure():
            self._let_go(0)

    # The note.

    def _node(self) -> Object:
        return self._patiently(lambda: self._cluster.request("GET", NODE.path(self._name)))

    def _edit(self, edit: Callable[[Object], None]) -> Object:
        return self._patiently(lambda: edit_node(self._cluster, self._name, edit))

    def _require_free(self, node: Object, *, take_over: bool) -> MaintenanceNote | None:
        note = read_note(node)
        if note is None or note.holder == self._holder or take_over:
            return note
        holder, left = note.holder, note.until - self._run.clock.now()
        if left > 0 and not self._host.has_ended(holder):
            raise Locked(
                f"another run has it (process {holder.pid} on {holder.controller}), and {note.stage}. "
                f"If that run has ended, its lock runs out in {left // 60 + 1:.0f} min"
            )
        return note

    def _require_ours(self, node: Object) -> MaintenanceNote:
        note = read_note(node)
        if note is None:
            raise NotOurs("this run has not drained it, or someone has handed it back")
        if note.holder != self._holder:
            raise NotOurs(f"another run has it (process {note.holder.pid} on {note.holder.controller})")
        return note

    def _store_note(self, note_for: Callable[[Object], MaintenanceNote], stage: str, seconds: float) -> MaintenanceNote:
        def edit(node: Object) -> None:
            note = note_for(node)
            # An admin who has lifted their cordon does not want it back.
            was_cordoned = note.was_cordoned and view_of(node).marks.cordoned
            until = self._run.clock.now() + seconds if seconds else 0
            put_note(node, replace(note, was_cordoned=was_cordoned, stage=stage or note.stage, until=until))

        return self._require_ours(self._edit(edit))

    def _remove_note(self, node: Object) -> None:
        # The note is already gone if an earlier try succeeded and only its reply was lost.
        if read_note(node):
            remove_note(node, self._require_ours(node))

    def _go_on(self, stage: str) -> MaintenanceNote:
        """Begin a later step, unless someone has had other plans for the machine since the last."""

        def unchanged(node: Object) -> MaintenanceNote:
            note, view = self._require_ours(node), view_of(node)
            if note.failure:
                raise MetalwakeError(note.failure)
            if view.shut_down and note.found is not Found.SHUT_DOWN:
                raise MetalwakeError("someone has shut it down by hand")
            if not view.marks.cordoned:
                raise MetalwakeError("someone has uncordoned it")
            return note

        note = self._store_note(unchanged, stage, self._longest_step())
        self.changed = True
        if not self._host.can_log_in():
            raise MetalwakeError("it cannot be reached")
        # The user's tasks may have rebooted it, and the Node may still show the boot before that.
        boot_id = self._host.boot_id()
        self._wait(lambda: shows_other_boot(view_of(self._node()), boot_id), self._run.timing.boot)
        return note

    @contextmanager
    def _recording_failure(self) -> Iterator[None]:
        try:
            yield
        except NotBegun:
            raise
        except MetalwakeError as error:
            reason = str(error).rstrip(".")
            reason = reason[0].lower() + reason[1:] if reason.startswith(("It ", "Its ")) else reason
            try:
                self._store_failure(reason[:_LONGEST_REASON])
            except NotOurs:
                self._step_aside()
                raise
            except MetalwakeError as obstacle:
                self._run.warnings.add(f"The failure of {self._name} could not be stored in full: {obstacle}")
            raise Failed(reason) from error

    def _store_failure(self, reason: str) -> None:
        """The claim has no end time. If the machine went to sleep or was repaired, the failure would be hidden."""
        self._store_note(lambda node: replace(self._require_ours(node), failure=reason), "", 0)
        self._take(replace(_CLOSED, reason="its maintenance failed"))
        self._leave()

    def _step_aside(self) -> None:
        if self._run.record.runner == self._run.id:
            with suppress(MetalwakeError):
                self._leave()

    # The claims.

    def _longest_step(self) -> float:
        """The engine's own limits end a step sooner, unless it first has to wait for a switch that is under way."""
        timing = self._run.timing
        return timing.power_off + 2 * timing.boot + timing.devices + timing.drain

    def _take(self, *claims: Claim) -> None:
        """Make these our only claims on the machine."""
        run = self._run

        def edit(machine: Machine) -> None:
            # This read comes after the one that the write is based on, so the note cannot change unnoticed.
            self._require_ours(self._node())
            if any(claim.owner == run.id for claim in claims):
                _require_no_repair(machine.record)
            replaced = {MAINTENANCE, run.id, *(claim.owner for claim in claims)}
            machine.edit(claims=(*(other for other in machine.record.claims if other.owner not in replaced), *claims))
            if machine.record.cordon is Cordon.AUTOSCALER:
                # The maintenance note owns the cordon now. Otherwise the service would remove it as soon as our claims
                # ran out.
                machine.edit(cordon=Cordon.ADMIN)

        self._patiently(lambda: run.take(edit))

    def _leave(self) -> None:
        run, before = self._run, self._before

        def edit(machine: Machine) -> None:
            machine.edit(claims=tuple(claim for claim in machine.record.claims if claim.owner != run.id))
            # The user has been told of the refusal. It should not also delay Cluster Autoscaler later.
            if machine.record.refusals > before.refusals:
                machine.edit(hold=before.hold, no_sleep_before=before.no_sleep_before, refusals=before.refusals)
            if machine.record.failure is Failure.POWER_OFF and before.failure is not Failure.POWER_OFF:
                machine.edit(failure=Failure.NONE, problem="")

        self._patiently(lambda: run.leave(edit))

    def _have(self, want: Want, base: Claim, *others: Claim) -> None:
        """Run the engine until it has served this want."""
        run = self._run
        until = run.clock.now() + self._longest_step() + self._time_limit
        # An `off` ends by itself when it has been served. The others have to stay, to show how they ended.
        claim = Claim(run.id, want, _REASON, lasting=want is not Want.OFF, until=until)

        def status() -> ClaimStatus | None:
            ours = run.record.claim_of(run.id)
            return ours.status if ours else None

        self._take(replace(base, until=until), claim, *others)
        if not run.follow(lambda: status() is not ClaimStatus.OPEN, self._longest_step()):
            raise MetalwakeError(run.machine.state.memory.obstacle or f"it got no further ({run.record.reason})")
        record = run.record
        if not (record.power.state is PowerState.OFF if want is Want.OFF else status() is ClaimStatus.MET):
            hold = record.hold if record.refusals > self._before.refusals else ""
            # A restart by itself is the only cause for which the engine gives up without noting a reason.
            raise MetalwakeError(record.problem.removeprefix("It stays on: ") or hold or "it restarted by itself")

    def _pause(self, stage: str) -> MaintenanceNote:
        note = self._store_note(self._require_ours, stage, self._time_limit)
        self._take(replace(_DRAINED, until=note.until))
        self._leave()
        return note

    def _let_go(self, device_seconds: float) -> None:
        """The module opens the machine itself, since the service may be waiting for this very Node."""
        run = self._run
        self._take(replace(_CLOSED, until=run.clock.now() + self._longest_step()))
        if not run.follow(lambda: run.record.step not in _SWITCHES, self._longest_step()):
            raise MetalwakeError("it may be going off")
        self._take()
        run.follow(lambda: run.record.step is not Step.VERIFY, device_seconds)
        record, node, store = run.record, run.machine.node, run.store
        if store and node.ready and not (record.managed or record.shut_down or node.has_booted_since(record)):
            # With no service there is no taint, and Kubernetes would send pods to a machine that is off.
            self._patiently(lambda: store.report_not_ready(self._name))
        self._leave()
        self._edit(self._remove_note)

    # Waiting.

    def _await_ready(self) -> None:
        self._wait(lambda: "" if is_ready(self._node()) else "its Node is not Ready", self._run.timing.boot)

    def _await_login(self) -> None:
        self._wait(lambda: "" if self._host.can_log_in() else "it lets nobody log in", self._run.timing.boot)

    def _wait(self, obstacle: Callable[[], str], seconds: float) -> None:
        run = self._run
        deadline = run.clock.now() + seconds
        while problem := obstacle():
            if run.clock.now() >= deadline:
                raise MetalwakeError(f"{problem} after {seconds:g} s")
            if run.record.runner == run.id:
                run.follow(lambda: False, _POLL_SECONDS)
            else:
                run.clock.sleep(_POLL_SECONDS)

    def _patiently(self, call: Callable[[], _T]) -> _T:
        clock = self._run.clock
        deadline = clock.now() + API_PATIENCE_SECONDS
        while True:
            try:
                return call()
            except (ApiError, Unreachable) as error:
                if (isinstance(error, ApiError) and error.status < 500) or clock.now() >= deadline:
                    raise
            clock.sleep(_POLL_SECONDS)


def _require_no_repair(record: Record) -> None:
    if any(claim.owner == REPAIR_STEP for claim in record.claims):
        raise NotBegun("it is being repaired. Wait until the status playbook shows that the attempt is over")
