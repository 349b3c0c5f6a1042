"""The real engine, service and module logic among simulated machines. Threads become steps that happen in any order."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from random import Random

from ansible_collections.metalwake.k8s.plugins.module_utils.autoscaler_config import parse
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import Object
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.node import record_in, view_of
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.record import Record
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.state import Order
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.store import Store, lease_view_of, machine_of
from ansible_collections.metalwake.k8s.plugins.module_utils.names import REPAIRED_ANNOTATION
from ansible_collections.metalwake.k8s.plugins.module_utils.repair.situation import Chore, Report, Verdict
from ansible_collections.metalwake.k8s.plugins.module_utils.repair.state import Repair, Stage, repair_of
from ansible_collections.metalwake.k8s.services.autoscaler.fleet import Fleet, Member
from ansible_collections.metalwake.k8s.services.autoscaler.groups import NodeGroups, Pool
from ansible_collections.metalwake.k8s.services.autoscaler.job_runner import JobRunner
from ansible_collections.metalwake.k8s.services.autoscaler.repairs import Repairs
from lab.samples import make_mac
from lab.simulation.box import GPU, Box
from lab.simulation.box_control import BoxControl
from lab.simulation.cluster import SimulatedApi, SimulatedClient, merged
from lab.simulation.rules import RuleBroken, Rules

STEP = 5
NAMESPACE = "simulated"


class World:
    """Every second machine has a BMC. With `chance`, the service skips some of its turns."""

    fleet: Fleet
    groups: NodeGroups
    repairs: Repairs

    def __init__(
        self,
        count: int = 3,
        *,
        on: bool = False,
        chance: Random | None = None,
        group: Object | None = None,
        machines: Mapping[str, Object] | None = None,
        prepare: Callable[[World], None] | None = None,
        **config: object,
    ) -> None:
        """`machines` adds to the config of those that it names."""
        self.now, self.chance = 1e9, chance
        self.api, self.rules = SimulatedApi(), Rules()
        self.client = SimulatedClient(self.api)
        self.boxes = {f"m{n}": Box(self.api, lambda: self.now, f"m{n}", bool(n % 2), on) for n in range(count)}
        nodes = [_entry(box, (machines or {}).get(box.name, {})) for box in self]
        self.config = parse({"nodeGroup": {"id": "g", **(group or {})}, "nodes": nodes, **config})
        self.rules.limits = self.config.repair
        for box, machine in zip(self, self.config.machines, strict=True):
            box.monitored = machine.repair is not None
            self.rules.consents[box] = machine.repair
        self.chores_done: list[tuple[str, Chore]] = []
        self.test_pod_report = Report(Verdict.DONE)
        self.dry_run_notices: list[tuple[str, str]] = []
        self.every_step: list[Callable[[], None]] = []
        self.service_runs, self.watch_hangs = True, False
        self._decoded: dict[str, tuple[Object, Record | None]] = {}
        if prepare:
            prepare(self)
        self.restart()
        self.run(2 * STEP)

    def __iter__(self) -> Iterator[Box]:
        return iter(self.boxes.values())

    @property
    def pool(self) -> Pool:
        return self.groups.pools["g"]

    def member(self, box: Box) -> Member:
        return self.fleet.members[box.name]

    def stored(self, box: Box) -> Record | None:
        holder = box.node if box.has_node else self.api.objects["leases"].get(f"machine.{box.name}")
        if holder and self._decoded.get(box.name, (None,))[0] is not holder:
            self._decoded[box.name] = holder, record_in(holder, "It")[0]
        return self._decoded[box.name][1] if holder else None

    def repair(self, box: Box) -> Repair:
        stored = self.stored(box)
        return repair_of(stored) if stored else Repair()

    def hand_back_mended(self) -> None:
        """What a person does for each machine that repair has given up, and that is no longer broken."""
        for box in self:
            if (repair := self.repair(box)).stage is Stage.NEEDS_PERSON and not box.breakdown and self.api.up:
                box.annotate(REPAIRED_ANNOTATION, repair.ticket)
                self.rules.repaired_boots.pop(box, None)

    def control(self, box: Box, by: str) -> BoxControl:
        return BoxControl(box, self.member(box).config.power, by, self.rules)

    def _control_for_service(self, member: Member) -> BoxControl:
        owner = claim.owner if (claim := member.record.claim) else ""
        by = next((name for name in ("module", "repair") if name in owner), "service")
        return self.control(self.boxes[member.name], by)

    def restart(self) -> None:
        """kill -9: all that is not in the cluster is lost, and so are the jobs and writes that have not run."""
        self.fleet = Fleet(self.config, self)
        self.groups = NodeGroups(self.fleet, lambda member, action: self.dry_run_notices.append((member.name, action)))
        self._chores: list[tuple[Member, Chore, Repair]] = []
        self.repairs = Repairs(self.fleet, lambda *chore: self._chores.append(chore))
        self._jobs: list[tuple[Member, Order]] = []
        self._writes: list[Member] = []
        self._job_runner = JobRunner(
            self.fleet,
            nullcontext(),
            self.client,
            Store(self.client, NAMESPACE),
            self._control_for_service,
            lambda: self.now,
        )

    def run(self, seconds: float) -> None:
        for _step in range(int(seconds // STEP)):
            self.now += STEP
            for box in self:
                box.live()
            self.serve()
            for act in self.every_step:
                act()
            watching = self.service_runs and self.api.up and not self.watch_hangs
            for box in self:
                stored = self.stored(box)
                can_write = watching and box.name not in self.api.unwritable and not (stored and stored.runner)
                self.rules.at_every_moment(box, stored, STEP if can_write else 0)

    def run_until(self, condition: Callable[[], object], limit: float = 3600) -> None:
        deadline = self.now + limit
        while not condition():
            if self.now >= deadline:
                raise RuleBroken("\n".join(["It did not happen:", *(f"{box}\n{self.stored(box)}" for box in self)]))
            self.run(STEP)

    def serve(self) -> None:
        """The service's threads, each at most once or twice."""
        for turn in (self.watch, self.tick, self.write, self.work, self.write, self.watch) if self.service_runs else ():
            if self.chance is None or self.chance.random() < 0.8:
                turn()

    def watch(self) -> None:
        if self.watch_hangs and self.fleet.connected:
            return
        events, self.api.events = self.api.events, []
        if not self.api.up:
            self.fleet.disconnect(self.now)
        elif not self.fleet.connected:
            nodes = {name: view_of(node) for name, node in self.api.objects["nodes"].items()}
            leases = {machine_of(lease): lease_view_of(lease) for lease in self.api.objects["leases"].values()}
            self.fleet.connect(nodes, leases, self.now)
        else:
            for change, plural, obj in events:
                name, view = (
                    (obj["metadata"]["name"], view_of) if plural == "nodes" else (machine_of(obj), lease_view_of)
                )
                self.fleet.observe(name, view(obj), self.now, deleted=change == "DELETED")

    def tick(self) -> None:
        for member in self.fleet.members.values() if self.fleet.opened else ():
            self.fleet.advance(member, None, self.now)

    def work(self) -> None:
        chores, self._chores = self._chores, []
        for member, chore, repair in chores:
            report = self.test_pod_report if chore is Chore.RUN_TEST_POD else Report(Verdict.DONE)
            self.chores_done += [(member.name, chore)] * self.api.up
            self.repairs.report(member, chore, repair, report if self.api.up else Report(Verdict.NOT_STARTED), self.now)
        jobs, self._jobs = self._jobs, []
        for member, order in jobs:
            done = self._job_runner.run(member, order)
            # The service logs whatever a job raises, and goes on.
            if "failed with" in done.detail:
                raise RuleBroken(self.rules.broken_in_a_job or f"{member.name}: {done.detail}. The log has the cause.")

    def write(self) -> None:
        writes, self._writes = self._writes, []
        for member in writes:
            self._job_runner.write(member)

    # The fleet's effects.

    def start(self, member: Member, order: Order) -> None:
        self._jobs.append((member, order))

    def store(self, member: Member) -> None:
        self._writes.append(member)


def _entry(box: Box, more: Object) -> Object:
    bmc = {"ipmi": {"host": box.name, "user": "u", "passwordFile": "p"}} if box.has_bmc else {}
    ssh = {"host": box.name, "user": "u", "keyFile": "k", "hostKeys": ["k"], "reboots": "repair" in more}
    mac = make_mac(int(box.name[1:]))
    return merged({"hostname": box.name, "mac": mac, "resources": {GPU: 1}, "power": {"ssh": ssh, **bmc}}, more)
