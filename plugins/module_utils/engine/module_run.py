"""The engine as a module runs it: one machine, one job after the other, with or without a service or a cluster."""

from __future__ import annotations

import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from ..errors import MetalwakeError
from ..power.control import PowerReading
from .formats import FORMAT_VERSION
from .machine import Machine
from .node import NO_NODE
from .record import Operation, Power, PowerState, Record, Step
from .state import Done, Event, Facts, Job, Order, Result
from .store import NO_LEASE, Store
from .timing import Timing
from .worker import Worker

_POLL_SECONDS = 0.25
_READ_SECONDS = 1
_RENEW_SECONDS = 15
_WRITE_ATTEMPTS = 12


class TakenOver(MetalwakeError):
    """Someone else has the machine now."""


class Clock(NamedTuple):
    now: Callable[[], float]
    sleep: Callable[[float], None]


REAL_TIME = Clock(time.time, time.sleep)


class ModuleRun:
    def __init__(
        self, worker: Worker, store: Store | None, timing: Timing, *, dry: bool = False, clock: Clock = REAL_TIME
    ) -> None:
        """With no `store`, the record is kept in memory. A `dry` run reads it once, and stores nothing."""
        self.id = f"module-{secrets.token_hex(4)}"
        self.worker, self.timing, self.dry, self.clock = worker, timing, dry, clock
        self.machine = machine = Machine(worker.name, self.id)
        self.warnings: set[str] = set()
        self._results: dict[tuple[Job, Result | PowerReading], Done] = {}
        self._orders: list[Order] = []
        self._first_probe: Done | None = None
        self._read_at = clock.now()
        node, lease = (store.read_node(worker.name), store.read_lease(worker.name)) if store else (NO_NODE, NO_LEASE)
        machine.open(node, lease, clock.now())
        self.store = None if dry else store
        # A service that writes format 1 would not understand ours, and would overwrite it.
        machine.stores_steps = bool(self.store) and machine.record.version == FORMAT_VERSION and not machine.unreadable

    @property
    def record(self) -> Record:
        return self.machine.record

    def result(self, job: Job, *results: Result | PowerReading) -> Done | None:
        """A job of this run that ended in one of these ways."""
        return next((self._results[job, result] for result in results if (job, result) in self._results), None)

    def probe_now(self) -> PowerReading | Result:
        """Ask before anything is written. The next `take` goes on from the answer."""
        done = self._first_probe = self.worker.run(Order(Job.PROBE, 0, self.machine.node.ready_id))
        return done.result

    def go_on_without_cluster(self) -> None:
        self.store, self.machine.stores_steps = None, False

    def take(self, edit: Callable[[Machine], None]) -> None:
        """Take the machine from whoever has it, and store `edit` in the same write."""

        def take_and_edit() -> None:
            if self.record.runner != self.id:
                self._take_over()
            edit(self.machine)
            # Only a BMC or a status command can overrule a Node that shows Ready. The engine does not probe such a Node
            # by itself.
            done = self._first_probe
            said_off = done and done.result is PowerReading.SWITCH_OFF and not self.record.operation
            order = done and replace(done.order, epoch=self.machine.state.memory.epoch)
            self._step(Done(order, PowerReading.SWITCH_OFF) if order and said_off else None)

        self._commit(take_and_edit, cordon_again=True)
        self._first_probe = None

    def follow(self, is_over: Callable[[], bool], timeout: float) -> bool:
        """Run the engine until `is_over`. False if the time ran out first."""
        deadline = self.clock.now() + timeout
        self._turn(None)
        while not is_over():
            if self._orders:
                done = self.worker.run(self._orders.pop(0))
                self._results[done.order.job, done.result] = done
                self._turn(done)
            elif self.clock.now() >= deadline:
                return False
            else:
                self.clock.sleep(_POLL_SECONDS)
                self._turn(None)
        return True

    def leave(self, edit: Callable[[Machine], None]) -> None:
        """Store `edit`, and give the machine back to the service."""

        def edit_and_leave() -> None:
            self._require_machine()
            edit(self.machine)
            self._step(None)
            self.machine.edit(runner="", renewed_at=0)

        for order in [*self._orders]:
            self._step(Done(order, Result.NOT_YET))
        self._commit(edit_and_leave)

    def _take_over(self) -> None:
        machine, record = self.machine, self.record
        # The copy in a Lease may be from a service that has since let the machine go.
        managed = record.managed and machine.stores_steps and bool(machine.stored)
        # A service watches a running machine closely. Anything else that was stored may be long out of date.
        power = record.power if managed and record.power.state is not PowerState.OFF else Power()
        machine.adopt(
            replace(
                record,
                runner=self.id,
                renewed_at=self.clock.now(),
                managed=managed,
                power=power,
                claims=tuple(claim for claim in record.claims if claim.owner != record.runner),
                operation=record.operation and self._inherited(record.operation, record.managed),
            )
        )

    def _inherited(self, operation: Operation, counted: bool) -> Operation:
        """An inherited operation's time runs from its last request.

        A service has `counted` that time, and may have just sent a request.
        """
        repeats = operation.step is Step.POWER_ON and operation.serves
        if counted:
            return replace(operation, serves=None, waited=0 if repeats else operation.waited)
        now = self.clock.now()
        waited = max(0, now - operation.since - (operation.limit if repeats else 0))
        return replace(operation, serves=None, since=now - waited, waited=waited)

    def _require_machine(self) -> None:
        if self.record.runner != self.id:
            other = "another wake, shutdown or maintenance" if self.record.runner else "the autoscaler"
            raise TakenOver(f"{other} has taken the machine over. See the status playbook, and try again")

    def _turn(self, event: Event) -> None:
        """An API server that does not answer keeps the next step from being stored, and so from being taken."""
        machine, now = self.machine, self.clock.now()
        if self.store and (event or now >= self._read_at + _READ_SECONDS):
            self._read_at = now
            with suppress(MetalwakeError):
                machine.see(self.store.read_node(machine.name))
                if not machine.node.marks.record:
                    machine.see(self.store.read_lease(machine.name))
        self._require_machine()
        if now >= self.record.renewed_at + _RENEW_SECONDS:
            machine.edit(renewed_at=now)
        self._step(event)
        try:
            self._commit(lambda: None)
        except MetalwakeError as error:
            machine.note_obstacle(f"its state cannot be stored: {error}")
        self._require_machine()
        self._step(None)

    def _commit(self, edit: Callable[[], None], *, cordon_again: bool = False) -> None:
        """If the write loses against someone else's, `edit` is made again on what they left."""
        machine = self.machine
        for _attempt in range(_WRITE_ATTEMPTS):
            before, orders, won = machine.state, [*self._orders], False
            try:
                edit()
                write = machine.record_write(self.clock.now(), cordon_again=cordon_again)
                won, view = self.store.write(machine.name, write) if self.store and write else (True, None)
            finally:
                if not won:
                    machine.state, self._orders = before, orders
            if view:
                machine.see(view)
            if won:
                return self._copy_to_lease()
            if self.record.runner != self.id and before.record.runner == self.id:
                return self._require_machine()
        raise MetalwakeError(f"the Node {machine.name} changes too often to be updated. Try again")

    def _copy_to_lease(self) -> None:
        try:
            while self.store and not self.warnings and (write := self.machine.copy_write()):
                self.machine.see(self.store.write(self.machine.name, write).view)
        except MetalwakeError as error:
            self.warnings.add(
                f"The Lease that keeps the state of {self.machine.name} if its Node is deleted cannot be updated: "
                f"{error}"
            )

    def _step(self, event: Event) -> None:
        machine, now = self.machine, self.clock.now()
        facts = Facts(
            node=machine.node, stored=machine.stored, now=now, connected_time=now, timing=self.timing, runner=self.id
        )
        # The budget for other claims than its own is the service's to keep.
        self._orders += machine.advance(event, replace(facts, may_disrupt=False))
