"""The engine for all the service's machines, with the rules that span them. No I/O and no clock; not thread-safe."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Mapping
from typing import Protocol

from ...plugins.module_utils.autoscaler_config import Config, MachineConfig
from ...plugins.module_utils.engine.claims import ClaimStatus, Want
from ...plugins.module_utils.engine.jobs import SWITCHES, is_still_due
from ...plugins.module_utils.engine.machine import Machine
from ...plugins.module_utils.engine.marks import default_provider_id
from ...plugins.module_utils.engine.node import NO_NODE, NodeView
from ...plugins.module_utils.engine.record import Phase, Record, Step
from ...plugins.module_utils.engine.state import Done, Event, Facts, Job, Order, Result, State
from ...plugins.module_utils.engine.store import NO_LEASE, LeaseView, LeaseWrite, NodeWrite
from .duplicates import Duplicates

_RETRY_SECONDS = 1
_COPY_RETRY_SECONDS = 30
# For this long, the write that stored a step also counts as proof that nobody else has taken the machine.
_FRESH_SECONDS = 3


class Member(Machine):
    def __init__(self, config: MachineConfig, writer: str) -> None:
        super().__init__(config.hostname, writer)
        self.config, self.promised_devices = config, config.devices
        self.conflict = self.config_hold = ""
        self.unstored = self.writing = False
        self.next_write_at = self.next_copy_at = 0.0
        self.deleted_uid = ""

    @property
    def instance_id(self) -> str:
        return self.node.marks.provider_id or default_provider_id(self.name)

    @property
    def phase(self) -> Phase:
        return Phase.UNKNOWN if self.unreadable else self.record.phase


class Effects(Protocol):
    """Called with the fleet's lock held, so neither may block."""

    def start(self, member: Member, order: Order) -> None: ...
    def store(self, member: Member) -> None:
        """Must soon call `next_write`, make that write, and call `wrote`."""


Listener = Callable[[Member, State, float], None]
"""Told of every step, with the state before it and the time."""


class Fleet:
    def __init__(self, config: Config, effects: Effects) -> None:
        writer = f"service-{secrets.token_hex(4)}"
        self.config = config
        self.members = {one.hostname: Member(one, writer) for one in config.machines}
        self.devices_of_other_nodes: dict[str, frozenset[str]] = {}
        self.unready_other_nodes: set[str] = set()
        self.listeners: list[Listener] = []
        self.opened = False
        self._effects = effects
        self._duplicates = Duplicates()
        self._connected_at: float | None = None
        self._earlier_seconds = 0.0
        self._last_power_on = 0.0
        self._disrupted: set[Member] = set()

    @property
    def connected(self) -> bool:
        return self._connected_at is not None

    def connect(self, nodes: Mapping[str, NodeView], leases: Mapping[str, LeaseView], now: float) -> None:
        """Take a full list. Every machine is known before any decision is made for one."""
        self.disconnect(now)
        self._connected_at = now
        others = {name: node for name, node in nodes.items() if name not in self.members}
        self._duplicates = Duplicates(others)
        self.devices_of_other_nodes = {name: node.working_devices for name, node in others.items()}
        self.unready_other_nodes = {name for name, node in others.items() if not node.ready}
        for name, member in self.members.items():
            node, lease = nodes.get(name, NO_NODE), leases.get(name, NO_LEASE)
            if self.opened:
                member.see(node)
                member.see(lease)
            else:
                member.open(node, lease, self.connected_time(now))
                if member.record.step is Step.POWER_ON:
                    self._last_power_on = now
            self._note_change(member)
            self._note_disruption(member)
        self.opened = True
        for member in self.members.values():
            self.advance(member, None, now)

    def disconnect(self, now: float) -> None:
        self._earlier_seconds, self._connected_at = self.connected_time(now), None

    def observe(self, name: str, view: NodeView | LeaseView, now: float, *, deleted: bool = False) -> None:
        """Take in a Node or a Lease from a watch, a read or a write. These can arrive out of order."""
        member = self.members.get(name)
        if member is None:
            if isinstance(view, NodeView):
                self._observe_other_node(name, None if deleted else view)
            return
        known = member.node if isinstance(view, NodeView) else member.lease
        if isinstance(view, NodeView) and deleted:
            member.deleted_uid = view.uid
        elif isinstance(view, NodeView) and view.exists and view.uid == member.deleted_uid:
            return
        if view.exists and view.version < known.version:
            return
        member.see((NO_NODE if isinstance(view, NodeView) else NO_LEASE) if deleted else view)
        self._note_change(member)
        self.advance(member, None, now)

    def advance(self, member: Member, event: Event, now: float) -> None:
        """Features call this with a claim, or its withdrawal."""
        before = member.state
        is_noted = before.record.managed and before.record.sleeps == member.config.sleeps
        if not (is_noted or before.record.runner or self.config.dry_run):
            member.edit(managed=True, sleeps=member.config.sleeps)
        if isinstance(event, Done) and event.order.job is Job.POWER_ON and before.memory.unsent:
            # The request may have left some time after it was ordered.
            self._last_power_on = now if event.result is Result.SENT else self._last_power_on
        for order in member.advance(event, self._facts(member, now)):
            if order.job is Job.POWER_ON and not before.memory.had_turn and not _waited(before.record):
                self._last_power_on = now
            self._effects.start(member, order)
        self._note_disruption(member)
        member.unstored |= member.record != before.record
        self._store_soon(member, now)
        for listener in self.listeners:
            listener(member, before, now)

    def needs_fresh_read(self, member: Member, order: Order, now: float) -> bool:
        """A watch can fall silent, and a module may have taken the machine meanwhile."""
        operation = member.record.operation
        just_stored = order.job is Job.POWER_ON and operation is not None and now - operation.since < _FRESH_SECONDS
        return order.job in (*SWITCHES, Job.EVICT) and not just_stored

    def may_disrupt(self, member: Member) -> bool:
        """Whether the budget lets the service drain or restart it. Cluster Autoscaler bounds its own drains."""
        return member in self._disrupted or len(self._disrupted) < self.config.repair.at_once

    @property
    def disrupted(self) -> list[str]:
        return sorted(member.name for member in self._disrupted)

    def may_run(self, member: Member, order: Order) -> bool:
        return not member.unreadable and is_still_due(order, member.state, member.stored)

    def next_write(self, member: Member, now: float) -> NodeWrite | LeaseWrite | None:
        # A dry run still looks after the marks that an earlier, real run made.
        if member.unreadable or member.record.runner or not member.record.managed:
            return None
        return member.record_write(now) or (member.copy_write() if now >= member.next_copy_at else None)

    def wrote(self, member: Member, view: NodeView | LeaseView | None, now: float) -> None:
        """`view` is the object after the write, or None if there was nothing to write."""
        member.writing = False
        if view:
            self.observe(member.name, view, now)
        self._store_soon(member, now)

    def write_failed(self, member: Member, write: NodeWrite | LeaseWrite, why: str, now: float) -> None:
        member.writing = False
        if isinstance(write, LeaseWrite) and write.node.exists:
            member.next_copy_at = now + _COPY_RETRY_SECONDS
        else:
            member.next_write_at = now + _RETRY_SECONDS
            member.note_obstacle(why)

    def _observe_other_node(self, name: str, node: NodeView | None) -> None:
        self.devices_of_other_nodes.pop(name, None)
        (self.unready_other_nodes.add if node and not node.ready else self.unready_other_nodes.discard)(name)
        if node:
            self.devices_of_other_nodes[name] = node.working_devices
        if self._duplicates.note(name, node):
            for member in self.members.values():
                self._note_change(member)

    def _store_soon(self, member: Member, now: float) -> None:
        if member.unstored and self.connected and not member.writing and now >= member.next_write_at:
            if self.next_write(member, now):
                member.writing = True
                self._effects.store(member)
            else:
                member.unstored = now < member.next_copy_at

    def _note_change(self, member: Member) -> None:
        member.unstored = True
        member.conflict, doubt = self._duplicates.judge(member.config, member.node)
        member.config_hold = doubt or ("" if member.config.power.can_power_off else "it has no power-off method")

    def _note_disruption(self, member: Member) -> None:
        record = member.record
        going_down = record.operation is not None and record.operation.serves in (Want.OFF, Want.REBOOT)
        draining = record.step is Step.DRAIN and record.want is Want.EXCLUSIVE
        claims = (claim for claim in record.claims if claim.status is not ClaimStatus.FAILED)
        disrupted = going_down or draining or any(claim.acted or claim.status is ClaimStatus.MET for claim in claims)
        (self._disrupted.add if disrupted else self._disrupted.discard)(member)

    def connected_time(self, now: float) -> float:
        return self._earlier_seconds + (0 if self._connected_at is None else now - self._connected_at)

    def _facts(self, member: Member, now: float) -> Facts:
        return Facts(
            node=member.node,
            stored=member.stored,
            now=now,
            connected_time=self.connected_time(now),
            connected=self.connected,
            timing=self.config.timing,
            record_unreadable=bool(member.unreadable),
            devices=member.promised_devices,
            standing_hold=member.config_hold,
            conflict=member.conflict,
            may_power_on=now >= self._last_power_on + self.config.timing.stagger,
            may_disrupt=self.may_disrupt(member),
        )


def _waited(record: Record) -> float:
    return record.operation.waited if record.operation else 0
