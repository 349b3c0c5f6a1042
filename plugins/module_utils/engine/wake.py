"""A wake by hand: the claim that it makes, and what it leaves to the service."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from ..cluster.client import ApiError, Unreachable
from ..errors import MetalwakeError
from .claims import SHUT_DOWN, Claim, Want
from .machine import Machine
from .module_run import ModuleRun
from .record import Step
from .state import Job, Result


class NotUp(MetalwakeError):
    """The time ran out. The text, if any, is what the last request ran into."""


class WakeByHand:
    def __init__(self, run: ModuleRun, is_up: Callable[[], bool]) -> None:
        self._run, self._is_up = run, is_up
        self._claim = Claim(run.id, Want.ON, "it is being woken by hand")
        self.changed = False

    def run(self, *, was_up: bool, timeout: float | None) -> bool:
        """Returns whether it had to be woken. With no `timeout` it is asked once, and not waited for."""
        run, record = self._run, self._run.record
        node = run.machine.node
        needs_waking = not was_up or record.step is Step.POWER_OFF
        self.changed = needs_waking or record.shut_down or record.step is Step.DRAIN
        if run.dry or not self.changed:
            return needs_waking

        if not was_up and node.has_booted_since(record) and not record.operation:
            run.probe_now()

        def ask(machine: Machine) -> None:
            going_off = machine.record.step is Step.POWER_OFF
            claims = [claim for claim in machine.record.claims if claim.want is not Want.IDLE]
            machine.edit(claims=(*claims, self._claim) if going_off or not was_up else tuple(claims))
            if not (was_up or going_off):
                # The Ready that its Node shows may be left over from before it went off.
                machine.edit(ready_id_at_power_off=node.ready_id)

        try:
            run.take(ask)
        except (ApiError, Unreachable) as error:
            if not needs_waking:
                raise
            # Switching a machine on harms nothing, and the cluster itself may be what is being woken.
            run.warnings.add(f"The wake of {run.machine.name} could not be stored: {error}")
            run.go_on_without_cluster()
            run.take(ask)
        if self._claim in run.record.claims or needs_waking:
            self._wait(timeout)
        self._leave(seen_up=was_up or timeout is not None)
        return bool(run.result(Job.POWER_ON, Result.SENT, Result.ERROR))

    def hand_back(self, timeout: float) -> None:
        """Open a machine that has booted to pods, since the service that would do that may be down."""
        run, record = self._run, self._run.record
        waits = record.managed and not (record.in_service or record.runner) and record.want in (None, Want.ON)
        if waits and run.machine.stores_steps and run.machine.node.has_booted_since(record):
            # If we may not write, or someone else takes the machine, this is left to the service after all.
            with suppress(MetalwakeError):
                run.take(lambda machine: None)
                run.follow(lambda: run.record.step is not Step.VERIFY, timeout)
                self.changed = run.record.in_service
                run.leave(lambda machine: None)

    def _wait(self, timeout: float | None) -> None:
        run = self._run

        def is_over() -> bool:
            sent = run.result(Job.POWER_ON, Result.SENT)
            # Many BMCs refuse a second request while the machine is starting.
            refused = run.result(Job.POWER_ON, Result.REFUSED, *([Result.ERROR] if timeout is None else []))
            if refused and not sent:
                raise MetalwakeError(refused.detail)
            if run.record.step is Step.POWER_OFF:
                return False
            if timeout is None and self._claim in run.record.claims:
                return bool(sent)
            return self._is_up()

        # A power-off that is under way has its own time to end or be given up, before ours begins.
        earlier = run.record.operation if run.record.step is Step.POWER_OFF else None
        time_to_send = run.timing.power_off + ((earlier.limit or run.timing.power_off) if earlier else 0)
        try:
            if not run.follow(is_over, time_to_send if timeout is None else timeout):
                going_off = run.record.step is Step.POWER_OFF
                raise NotUp(
                    "It was told to power off, and may still do so." if going_off else run.machine.state.memory.obstacle
                )
        except MetalwakeError:
            with suppress(MetalwakeError):
                run.leave(self._give_up)
            raise

    def _give_up(self, machine: Machine) -> None:
        _withdraw(machine, self._run.id)
        if machine.record.in_service and machine.record.step is Step.POWER_ON:
            # Its Node has stayed Ready, so it is only we who cannot reach it.
            machine.edit(operation=None, ready_id_at_power_off="", reason="Its Node is Ready")

    def _leave(self, *, seen_up: bool) -> None:
        """A service goes on with the wake, and lifts its taint once the Node is Ready."""
        run = self._run
        record, node = run.record, run.machine.node
        if run.store and record.shut_down and node.ready and not (seen_up or record.managed or record.in_service):
            try:
                run.store.report_not_ready(run.machine.name)
            except ApiError as error:
                run.warnings.add(f"Pods may be sent to {run.machine.name} before it has booted: {error}")

        def finish(machine: Machine) -> None:
            _withdraw(machine, SHUT_DOWN.owner)
            operation = machine.record.operation
            if machine.record.managed:
                # The service knows how long this fleet's machines may take.
                machine.edit(operation=operation and replace(operation, limit=0))
            else:
                _withdraw(machine, run.id)
                if seen_up:
                    machine.edit(operation=None)

        try:
            run.leave(finish)
        except (ApiError, Unreachable) as error:
            if record.shut_down:
                raise MetalwakeError(f"It is on, but still marked as shut down. Wake it again. {error}") from error
            run.warnings.add(f"The end of the wake of {run.machine.name} could not be stored: {error}")


def _withdraw(machine: Machine, owner: str) -> None:
    machine.edit(claims=tuple(claim for claim in machine.record.claims if claim.owner != owner))
