"""Runs the fleet against the real world: watches, a clock, and threads for jobs and writes, around one lock."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from threading import Condition, Event

from ...plugins.module_utils.autoscaler_config import Config
from ...plugins.module_utils.cluster.client import NODE, Cluster, Object
from ...plugins.module_utils.cluster.run_lease import LEASE
from ...plugins.module_utils.engine.node import NodeView, view_of
from ...plugins.module_utils.engine.record import Phase
from ...plugins.module_utils.engine.state import Job, Order, Result
from ...plugins.module_utils.engine.store import LeaseView, Store, lease_view_of, machine_of, namespace_for_leases
from ...plugins.module_utils.errors import MetalwakeError
from ...plugins.module_utils.names import DEFAULT_NAMESPACE, MACHINE_LEASE_LABEL
from ...plugins.module_utils.power.control import PowerControl
from ...plugins.module_utils.power.secrets import Secrets
from ...plugins.module_utils.repair.situation import Chore
from ...plugins.module_utils.repair.state import Repair
from .fleet import Fleet, Member
from .groups import NodeGroups
from .job_runner import JobRunner
from .repair_chores import RepairChores
from .repairs import Repairs
from .reporter import Reporter
from .reservations import Reservations
from .threads import run_or_exit
from .watched import is_denied, pause_after

_log = logging.getLogger(__name__)
_TICK_SECONDS = 0.5
_RETRY_SECONDS = 1
# Both well within Cluster Autoscaler's 5 s for a call.
_FIRST_PROBES_SECONDS = _STORE_SECONDS = 2
# Threads start as needed. This many keeps a wake from queueing behind a rack of dead BMCs.
_MOST_JOBS = 256
# Routine probes have threads of their own. They are made less often when these cannot keep up.
_MOST_PROBES = 32
_MOST_WRITES = 4


class Controller:
    def __init__(self, config: Config, cluster: Cluster, secrets: Secrets, reporter: Reporter) -> None:
        self.fleet = Fleet(config, self)
        self.fleet.listeners.append(reporter.changed)
        self.groups = NodeGroups(self.fleet, reporter.would)
        self.repairs, self._chores = Repairs(self.fleet, self._start_chore), RepairChores(cluster, config)
        self._reservations = Reservations(self.fleet, self._start_patch, reporter.would)
        self.lock = Condition()
        """Guards the fleet, and is notified when a Node changes or a write ends."""
        self.synced = Event()
        self._cluster, self._reporter = cluster, reporter
        self._store = Store(cluster, config.namespace or DEFAULT_NAMESPACE)
        self._job_runner = JobRunner(
            self.fleet, self.lock, cluster, self._store, lambda one: PowerControl(one.config.power, secrets), time.time
        )
        self._opened = Event()
        self._jobs = ThreadPoolExecutor(_MOST_JOBS, "job")
        self._probes = ThreadPoolExecutor(_MOST_PROBES, "probe")
        self._writers = ThreadPoolExecutor(_MOST_WRITES, "write")

    def watch_nodes(self) -> None:
        complained = False
        while True:
            listed: dict[str, NodeView] | None = {}
            try:
                for change, node in self._cluster.follow(NODE):
                    if change == "SYNCED":
                        self._connect(listed or {})
                        listed, complained = None, False
                    elif listed is not None:
                        listed[node["metadata"]["name"]] = view_of(node)
                    else:
                        self._observe(node["metadata"]["name"], view_of(node), change)
            except MetalwakeError as error:
                with self.lock:
                    self.fleet.disconnect(time.time())
                if not complained:
                    _log.warning("Nothing is switched and no timeout runs until Nodes can be watched. %s", error)
                complained = True
                time.sleep(_RETRY_SECONDS)

    def watch_leases(self) -> None:
        """A missed change is harmless: a write based on the old Lease fails, and reads the Lease again."""
        self._opened.wait()
        while True:
            try:
                for change, lease in self._cluster.follow(LEASE, self._store.namespace, labels=MACHINE_LEASE_LABEL):
                    if lease:
                        self._observe(machine_of(lease), lease_view_of(lease), change)
            except MetalwakeError as error:
                pause_after(error)

    def keep_time(self) -> None:
        self._opened.wait()
        with self.lock:
            # Wait, so that the first answers to Cluster Autoscaler offer no machine that turns out to be on.
            members = self.fleet.members.values()
            self.lock.wait_for(lambda: not any(one.state.memory.probing for one in members), _FIRST_PROBES_SECONDS)
        self.synced.set()
        while True:
            time.sleep(_TICK_SECONDS)
            for member in self.fleet.members.values():
                with self.lock:
                    self.fleet.advance(member, None, time.time())
            with self.lock:
                self._reservations.review(time.time())

    def wait_until_stored(self, members: Iterable[Member]) -> None:
        """Call it with the lock held. A request that we have answered should outlive a kill."""
        deadline = time.monotonic() + _STORE_SECONDS
        for member in members:
            self.lock.wait_for(lambda one=member: not one.writing, deadline - time.monotonic())  # type: ignore[misc]

    def start(self, member: Member, order: Order) -> None:
        is_routine = order.job is Job.PROBE and not member.record.operation
        (self._probes if is_routine else self._jobs).submit(partial(run_or_exit, self._run, member, order))

    def store(self, member: Member) -> None:
        self._writers.submit(partial(run_or_exit, self._write, member))

    def _connect(self, nodes: dict[str, NodeView]) -> None:
        if not self.fleet.opened:
            self._store.namespace = namespace_for_leases(self._cluster, self._store.namespace)
        leases = self._list_leases()
        with self.lock:
            self.fleet.connect(nodes, leases, time.time())
        self._opened.set()
        members = self.fleet.members
        _log.info("Watching %d machines, of which %d have a Node", len(members), len(members.keys() & nodes.keys()))

    def _list_leases(self) -> dict[str, LeaseView]:
        try:
            leases = self._cluster.list(LEASE, self._store.namespace, labels=MACHINE_LEASE_LABEL)
        except MetalwakeError as error:
            if not is_denied(error):
                raise
            _log.warning("Machines without a Node are left alone until this account may use Leases. %s", error)
            return {}
        return {machine_of(lease): lease_view_of(lease) for lease in leases}

    def _observe(self, name: str, view: NodeView | LeaseView, change: str) -> None:
        with self.lock:
            self.fleet.observe(name, view, time.time(), deleted=change == "DELETED")
            self.lock.notify_all()

    def _run(self, member: Member, order: Order) -> None:
        done = self._job_runner.run(member, order)
        with self.lock:
            self.lock.notify_all()
            unneeded = member.node.marks.soft_taint and member.phase is Phase.ON
            if self.fleet.config.dry_run and done.result is Result.CLEAR and unneeded:
                self._reporter.would(member, "power it off, once Cluster Autoscaler had drained it")

    def _start_chore(self, member: Member, chore: Chore, repair: Repair) -> None:
        self._jobs.submit(partial(run_or_exit, self._do_chore, member, chore, repair))

    def _do_chore(self, member: Member, chore: Chore, repair: Repair) -> None:
        report = self._chores.do(member.name, chore, repair, time.time())
        with self.lock:
            self.repairs.report(member, chore, repair, report, time.time())

    def _start_patch(self, member: Member, patch: Object) -> None:
        self._jobs.submit(partial(run_or_exit, self._patch, member, patch))

    def _patch(self, member: Member, patch: Object) -> None:
        with suppress(MetalwakeError):
            self._cluster.patch(NODE, member.name, patch)

    def _write(self, member: Member) -> None:
        failure = self._job_runner.write(member)
        with self.lock:
            self.lock.notify_all()
            if failure:
                self._reporter.complain(member, f"Delayed: {failure}")
