"""One machine as one process knows it: its state, and what the cluster holds of it. No I/O, and no clock.

The service and the modules each have their own. They agree through the cluster: a record that someone else stored
replaces ours. That loses nothing that was acted on, because no step is taken before it is stored.
"""

from __future__ import annotations

from functools import partial

from msgspec.structs import replace

from .claims import SHUT_DOWN
from .formats import FORMAT_VERSION
from .marks import patch_for, shut_down_marks, wanted_marks, worth_storing
from .node import NO_NODE, NodeView
from .record import Phase, Power, Record
from .state import Event, Facts, Order, State, WorkingMemory
from .step import first_state, step
from .store import NO_LEASE, LeaseView, LeaseWrite, NodeWrite


class Machine:
    def __init__(self, name: str, writer: str) -> None:
        """`writer` is unique to this process."""
        self.name, self._writer = name, writer
        self.state = State(Record(power=Power()), WorkingMemory())
        self.node, self.lease = NO_NODE, NO_LEASE
        self.stores_steps = True
        """If not, the record stays in memory, and only the marks of a shutdown by hand are written."""

    @property
    def record(self) -> Record:
        return self.state.record

    @property
    def stored(self) -> Record | None:
        return self.in_cluster if self.stores_steps else self.record

    @property
    def in_cluster(self) -> Record | None:
        return self.node.marks.record if self.node.exists else self.lease.record

    @property
    def unreadable(self) -> str:
        """Why the stored record cannot be used. The service then leaves the machine alone."""
        return self.node.unreadable or ("" if self.node.marks.record else self.lease.unreadable)

    def open(self, node: NodeView, lease: LeaseView, connected_time: float) -> None:
        """Load the state from the first read of the Node and the Lease."""
        self.node, self.lease = node, lease
        if found := node.marks.record or lease.record:
            self.adopt(found)
        elif not self.unreadable:
            self.state = first_state(node, connected_time)
        self._follow_node(NO_NODE)

    def see(self, view: NodeView | LeaseView) -> None:
        if isinstance(view, NodeView):
            earlier, self.node = self.node, view
            self._adopt_if_new(view.marks.record, earlier.marks.record)
            self._follow_node(earlier)
        else:
            earlier_record, self.lease = self.lease.record, view
            if not self.node.marks.record:
                self._adopt_if_new(view.record, earlier_record)
                self._follow_node(self.node)

    def advance(self, event: Event, facts: Facts) -> list[Order]:
        self.state, orders = step(self.state, event, facts)
        return orders

    def edit(self, **changes: object) -> None:
        self.state = State(replace(self.record, **changes), self.state.memory)

    def note_obstacle(self, obstacle: str) -> None:
        self.state = State(self.record, replace(self.state.memory, obstacle=obstacle))

    def adopt(self, record: Record) -> None:
        """Go on from this record as after a restart, except that jobs which still run are waited for."""
        old, waited = self.state.memory, record.operation.waited if record.operation else 0
        self.state = State(record, WorkingMemory(epoch=old.epoch + 1, job=old.job, probing=old.probing, waited=waited))

    def record_write(self, now: float, *, cordon_again: bool = False) -> NodeWrite | LeaseWrite | None:
        """The write that stores the record and its marks, or None if they are stored already."""
        node, record = self.node, self._to_store()
        if node.exists:
            choose = partial(wanted_marks, self.name) if self.stores_steps else shut_down_marks
            marks = choose(record, node, cordon_again=cordon_again)
            return NodeWrite(node, self.lease, patch_for(node, marks, now)) if marks != node.marks else None
        wanted = worth_storing(record)
        return LeaseWrite(node, self.lease, wanted) if self.stores_steps and wanted != self.lease.record else None

    def copy_write(self) -> LeaseWrite | None:
        """The write that brings the Lease in line with the lasting claims of a machine that has a Node."""
        lasting, copy = self.record.lasting_claims, self.lease.record
        if not self.node.exists or (copy.lasting_claims == lasting != () if copy else not lasting):
            return None
        # The copy is not kept up to date, so it leaves out all that would mislead a later reader.
        passing = {"phase": Phase.UNKNOWN, "power": Power(), "operation": None, "runner": "", "in_service": False}
        wanted = replace(self._to_store(), claims=lasting, **passing) if lasting else None
        return LeaseWrite(self.node, self.lease, wanted)

    def _to_store(self) -> Record:
        record, stored = replace(self.record, version=FORMAT_VERSION, writer=self._writer), self.stored
        if self.node.exists:
            record.node_uid, record.identity = self.node.uid, self.node.identity._replace(address="")
        return stored if self.stores_steps and stored and replace(stored, writer=self._writer) == record else record

    def _adopt_if_new(self, found: Record | None, earlier: Record | None) -> None:
        if self.stores_steps and found and found.writer != self._writer and found != earlier:
            self.adopt(found)

    def _follow_node(self, earlier: NodeView) -> None:
        node = self.node
        if node.marks.record:
            self.edit(node_uid=node.uid, identity=node.identity._replace(address=""))
        elif self.record.identity.difference(node.identity):
            # Another machine has joined under this name.
            self.adopt(replace(first_state(node, 0).record, runner=self.record.runner))
        self._follow_shut_down_mark(earlier)

    def _follow_shut_down_mark(self, earlier: NodeView) -> None:
        """People, and older modules, set and remove this annotation too. Deleting the Node does not remove it."""
        node, claims = self.node, self.record.claims
        was_marked_here = node.exists and node.uid in (self.record.node_uid, earlier.shut_down and earlier.uid)
        if node.shut_down and SHUT_DOWN not in claims:
            self.edit(claims=(*claims, SHUT_DOWN))
        elif was_marked_here and not node.shut_down and SHUT_DOWN in claims:
            self.edit(claims=tuple(claim for claim in claims if claim != SHUT_DOWN))
