"""Runs the fleet against the real world: one Node watch, a clock, power jobs and Node writes, around one lock."""

from __future__ import annotations

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Condition, Event

from ...plugins.module_utils.cluster.client import NODE, Cluster, Object
from ...plugins.module_utils.cluster.nodes import edit_node
from ...plugins.module_utils.errors import MetalwakeError
from .config import Config
from .fleet import Fleet, Member
from .jobs import Worker
from .record import Phase
from .reporter import Reporter
from .state import Done, Job, Result, State, wanted_marks
from .view import NO_NODE, View, put_marks, view_of

_log = logging.getLogger(__name__)
_TICK_SECONDS = 0.5
_RETRY_SECONDS = 1
# Threads start as needed. This many keeps a wake from queueing behind a rack of dead BMCs.
_MOST_JOBS = 256
_MOST_WRITES = 4


class Controller:
    def __init__(self, config: Config, cluster: Cluster, worker: Worker, reporter: Reporter) -> None:
        self.fleet = Fleet(config, self)
        self.lock = Condition()
        """Guards the fleet, and is notified when a Node changes."""
        self.synced = Event()
        self._cluster = cluster
        self._worker = worker
        self._reporter = reporter
        self._jobs = ThreadPoolExecutor(_MOST_JOBS, "job")
        self._writers = ThreadPoolExecutor(_MOST_WRITES, "write")
        self._dirty: set[Member] = set()
        self._writing: set[Member] = set()

    def watch_nodes(self) -> None:
        complaint = ""
        while True:
            listed: dict[str, View] | None = {}
            try:
                for change, node in self._cluster.follow(NODE):
                    if change == "SYNCED":
                        self._sync(listed or {})
                        listed, complaint = None, ""
                    elif (name := node["metadata"]["name"]) not in self.fleet.members:
                        continue
                    elif listed is not None:
                        listed[name] = view_of(node)
                    else:
                        self._observe(name, NO_NODE if change == "DELETED" else view_of(node))
            except MetalwakeError as error:
                with self.lock:
                    self.fleet.watched_since = None
                if not complaint:
                    complaint = str(error)
                    _log.warning("Nothing is powered off and no timeout runs until Nodes can be watched. %s", error)
                time.sleep(_RETRY_SECONDS)

    def keep_time(self) -> None:
        self.synced.wait()
        while True:
            time.sleep(_TICK_SECONDS)
            for member in self.fleet.members.values():
                with self.lock:
                    self.fleet.advance(member, None, time.time())
                    self._flush(member)

    def start(self, member: Member, job: Job) -> None:
        self._jobs.submit(self._run, member, job)

    def changed(self, member: Member, before: State) -> None:
        self._reporter.changed(member, before)
        if member.state.record != before.record:
            self._review(member)

    def would(self, member: Member, action: str) -> None:
        self._reporter.would(member, action)

    def _sync(self, nodes: dict[str, View]) -> None:
        with self.lock:
            self.fleet.sync(nodes, time.time())
            for member in self.fleet.members.values():
                self._review(member)
        self.synced.set()
        _log.info("Watching %d machines, of which %d have a Node", len(self.fleet.members), len(nodes))

    def _observe(self, name: str, node: View) -> None:
        with self.lock:
            self.fleet.observe(name, node, time.time())
            self._review(self.fleet.members[name])
            self.lock.notify_all()

    def _run(self, member: Member, job: Job) -> None:
        try:
            done = self._worker.run(member.config, job)
        except Exception as error:  # noqa: BLE001
            # A driver's library may raise anything, and a job that never ends would strand its machine.
            _log.exception("%s: %s failed", member.name, job.name)
            done = Done(Result.ERROR, f"{job.name} failed with {type(error).__name__}")
        with self.lock:
            self.fleet.advance(member, done, time.time())
            unneeded = member.node.marks.soft_taint and member.state.phase is Phase.ON
            if self.fleet.config.dry_run and done.result is Result.CLEAR and unneeded:
                self.would(member, "power it off, once Cluster Autoscaler had drained it")

    def _review(self, member: Member) -> None:
        # A dry run still looks after the marks that an earlier, real run made.
        hands_off = self.fleet.config.dry_run and member.node.marks.record is None
        if not hands_off and wanted_marks(member.name, member.state, member.node) != member.node.marks:
            self._dirty.add(member)
            self._flush(member)

    def _flush(self, member: Member) -> None:
        if member in self._dirty and member not in self._writing and self.fleet.watched_since is not None:
            self._writing.add(member)
            self._writers.submit(self._write, member)

    def _write(self, member: Member) -> None:
        def mark(node: Object) -> None:
            view = view_of(node)
            with self.lock:
                self._dirty.discard(member)
                marks = wanted_marks(member.name, member.state, view)
            if marks != view.marks:
                put_marks(node, marks, time.time())

        stored = False
        try:
            edit_node(self._cluster, member.name, mark)
            stored = True
        except MetalwakeError as error:
            self._reporter.complain(member, f"Its Node cannot be updated: {error}")
        finally:
            with self.lock:
                self._writing.discard(member)
                if stored:
                    self._flush(member)
                elif member.node.exists:
                    self._dirty.add(member)  # The clock retries it.
                else:
                    self._dirty.discard(member)
