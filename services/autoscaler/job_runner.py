"""The fleet's jobs and writes. Each blocks, and holds the lock only while it tells the fleet what happened."""

from __future__ import annotations

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from ...plugins.module_utils.cluster.client import Cluster
from ...plugins.module_utils.cluster.run_lease import RUN_HOLD, is_running
from ...plugins.module_utils.engine.state import Done, Job, Order, Result
from ...plugins.module_utils.engine.store import Store
from ...plugins.module_utils.engine.worker import Worker
from ...plugins.module_utils.errors import MetalwakeError
from ...plugins.module_utils.power.control import PowerControl
from .fleet import Fleet, Member

_log = logging.getLogger(__name__)


@dataclass
class JobRunner:
    fleet: Fleet
    lock: AbstractContextManager[object]
    cluster: Cluster
    store: Store
    control_of: Callable[[Member], PowerControl]
    now: Callable[[], float]

    def run(self, member: Member, order: Order) -> Done:
        try:
            done = self._held_back(member, order) or self._worker(member).run(order)
        except Exception as error:  # noqa: BLE001
            # A driver's library may raise anything, and a job that never ends would strand its machine.
            _log.exception("%s: %s failed", member.name, order.job.name)
            done = Done(order, Result.ERROR, f"{order.job.name} failed with {type(error).__name__}")
        with self.lock:
            self.fleet.advance(member, done, self.now())
        return done

    def write(self, member: Member) -> str:
        """Returns why the write failed, if it did."""
        fleet = self.fleet
        with self.lock:
            write = fleet.next_write(member, self.now())
            if write is None:
                fleet.wrote(member, None, self.now())
                return ""
        try:
            view = self.store.write(member.name, write).view
        except Exception as error:  # noqa: BLE001
            # A write that never ends would keep every later one of this machine from being made.
            if not isinstance(error, MetalwakeError):
                _log.exception("%s: a write failed", member.name)
            why = f"its state cannot be stored: {error}"
            with self.lock:
                fleet.write_failed(member, write, why, self.now())
            return why
        with self.lock:
            fleet.wrote(member, view, self.now())
        return ""

    def _held_back(self, member: Member, order: Order) -> Done | None:
        fleet = self.fleet
        if order.job in (Job.PROBE, Job.INSPECT, Job.CHECK):
            return None
        if fleet.config.dry_run:
            # Work that was under way when dry run was switched on.
            return Done(order, Result.NOT_YET, "this is a dry run")
        if fleet.needs_fresh_read(member, order, self.now()):
            try:
                node = self.store.read_node(member.name)
                lease = None if node.marks.record else self.store.read_lease(member.name)
            except MetalwakeError as error:
                return Done(order, Result.NOT_YET, f"it could not be checked ({error})")
            with self.lock:
                fleet.observe(member.name, node, self.now())
                if lease:
                    fleet.observe(member.name, lease, self.now())
        with self.lock:
            return None if fleet.may_run(member, order) else Done(order, Result.NOT_YET)

    def _worker(self, member: Member) -> Worker:
        control = self.control_of(member)
        return Worker(
            member.name,
            control,
            self.cluster,
            member.config.power.ignore_holds,
            pause=self._running_playbook,
            cut_power=partial(control.power_off, force=True),
            now=self.now,
        )

    def _running_playbook(self) -> str:
        namespace, now = self.fleet.config.namespace, datetime.fromtimestamp(self.now(), UTC)
        return RUN_HOLD if namespace and is_running(self.cluster, namespace, now) else ""
