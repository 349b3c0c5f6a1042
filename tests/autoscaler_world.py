"""A cluster and its machines in memory and in simulated time, around the real fleet, job and Node-marking code."""

import copy
from contextlib import suppress
from dataclasses import dataclass
from unittest import mock

from ansible_collections.metalwake.k8s.plugins.module_utils import names
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import Unreachable
from ansible_collections.metalwake.k8s.plugins.module_utils.power.errors import Held, NoAnswer
from ansible_collections.metalwake.k8s.plugins.module_utils.power.holds import Hold
from ansible_collections.metalwake.k8s.services.autoscaler import jobs
from ansible_collections.metalwake.k8s.services.autoscaler.config import parse
from ansible_collections.metalwake.k8s.services.autoscaler.fleet import Fleet, Refusal
from ansible_collections.metalwake.k8s.services.autoscaler.state import Job, wanted_marks
from ansible_collections.metalwake.k8s.services.autoscaler.view import put_marks, view_of
from lab.samples import make_node

HARD, SOFT = names.AUTOSCALER_HARD_TAINT, names.AUTOSCALER_SOFT_TAINT
GPU = "nvidia.com/gpu"
UNREACHABLE = "node.kubernetes.io/unreachable"
STEP = 5
NODE_GRACE = 50


@dataclass
class Box:
    """One machine and its Node. It is also its own power driver."""

    world: "World"
    name: str
    has_bmc: bool
    node: dict
    on: bool
    boot_seconds: int = 30
    controller_lag: int = 0
    boots: int = 0
    power_offs: int = 0
    switched_at: float = 0
    off_at: float | None = None
    work: bool = False
    login: bool = False
    packets_to_lose: int = 0
    will_not_boot: bool = False
    will_not_stop: bool = False
    unreachable: bool = False
    plugin_broken: bool = False
    kubelet_broken: bool = False

    def tainted(self, key=HARD):
        return any(taint["key"] == key for taint in self.node["spec"]["taints"])

    def taint(self, key=HARD, present=True, effect="NoSchedule"):
        others = [taint for taint in self.node["spec"]["taints"] if taint["key"] != key]
        self.node["spec"]["taints"] = [*others, {"key": key, "effect": effect}] if present else others

    @property
    def annotations(self):
        return self.node["metadata"]["annotations"]

    @property
    def ready(self):
        return self.node["status"]["conditions"][0]["status"] == "True"

    @property
    def state(self):
        return self.world.fleet.members[self.name].state

    def switch(self, on):
        if on != self.on and not (on and self.will_not_boot):
            self.on, self.switched_at, self.off_at, self.work = on, self.world.now, None, False
            self.boots += on

    def live(self):
        now, status = self.world.now, self.node["status"]
        if self.off_at is not None and now >= self.off_at:
            self.switch(False)
        if not self.world.api_up:
            return
        age = now - self.switched_at
        # The node controller follows the condition with a delay.
        if self.tainted(UNREACHABLE) == self.ready and age >= self.boot_seconds + self.controller_lag:
            self.taint(UNREACHABLE, not self.ready, "NoExecute")
        if self.on and age >= self.boot_seconds and not self.kubelet_broken:
            status["nodeInfo"]["bootID"] = f"boot-{self.boots}"
            has_gpu = age >= self.boot_seconds + 10 and not self.plugin_broken
            status["capacity"][GPU] = status["allocatable"][GPU] = str(int(has_gpu))
            self._report("True")
        elif age >= NODE_GRACE or self.kubelet_broken:
            self._report("Unknown")

    def _report(self, status):
        if status != self.node["status"]["conditions"][0]["status"]:
            self.node["status"]["conditions"] = [
                {"type": "Ready", "status": status, "lastTransitionTime": self.world.now}
            ]

    def power_on(self):
        if self.packets_to_lose:
            self.packets_to_lose -= 1
        else:
            self.switch(True)

    def holds(self):
        if not self.on or (self.unreachable and not self.has_bmc):
            raise NoAnswer("no answer")
        return [Hold("login", "someone is logged in")] if self.login else []

    def power_off(self):
        if holds := self.holds():
            raise Held(holds)
        if self.unreachable:
            raise NoAnswer("no answer")
        assert not self.work, "powered off with undrained work"
        assert self.world.api_up, "powered off although its pods could not be read"
        assert self.tainted(), "powered off while open to the scheduler"
        assert {names.SHUT_DOWN_ANNOTATION, names.KEEP_AWAKE_ANNOTATION}.isdisjoint(self.annotations)
        self.power_offs += 1
        if not self.will_not_stop and self.off_at is None:
            self.off_at = self.world.now + 20

    def is_on(self):
        if self.unreachable:
            return None if self.has_bmc else False
        return self.on


class World:
    def __init__(self, count=3, *, on=False, random=None, group=None, **config):
        self.now, self.api_up, self.random = 1e9, True, random
        self.boxes, self.dry_run_notices = {}, []
        entries = []
        for number in range(count):
            name, has_bmc = f"m{number}", bool(number % 2)
            self.boxes[name] = Box(self, name, has_bmc, make_node(name, ready=on, allocatable={GPU: "1"}), on)
            bmc = {"ipmi": {"host": name, "user": "u", "passwordFile": "p"}} if has_bmc else {}
            ssh = {"host": name, "user": "u", "keyFile": "k", "hostKeys": ["k"]}
            mac = f"02:00:00:00:00:{number:02x}"
            entries.append({"hostname": name, "mac": mac, "resources": {GPU: 1}, "power": {"ssh": ssh, **bmc}})
        self.config = parse({"nodeGroup": {"id": "g", **(group or {})}, "nodes": entries, **config})
        self.worker = jobs.Worker(self, None, dry_run=self.config.dry_run)
        self.restart()
        self.run(STEP)

    def __iter__(self):
        return iter(self.boxes.values())

    @property
    def pool(self):
        return self.fleet.pools["g"]

    def restart(self):
        """kill -9: all that is not on a Node is lost, and so are the jobs that have not run."""
        self.fleet, self.jobs, self.results, self._seen = Fleet(self.config, self), [], [], {}

    def run(self, seconds):
        for _step in range(seconds // STEP):
            self.now += STEP
            for box in self:
                box.live()
            for part in (self.watch, self.tick, self.work, self.finish, self.write, self.watch):
                if self.random is None or self.random.random() < 0.8:
                    part()

    def run_until(self, condition, limit=3600):
        deadline = self.now + limit
        while not condition():
            assert self.now < deadline, {box.name: box.state for box in self}
            self.run(STEP)

    def watch(self):
        if not self.api_up:
            self.fleet.watched_since = None
            return
        resync = self.fleet.watched_since is None
        changed = [box for box in self if resync or box.node != self._seen.get(box.name)]
        self._seen.update({box.name: copy.deepcopy(box.node) for box in changed})
        if resync:
            self.fleet.sync({box.name: view_of(box.node) for box in self}, self.now)
        for box in changed:
            self.fleet.observe(box.name, view_of(box.node), self.now)

    def tick(self):
        if self._seen:
            for member in self.fleet.members.values():
                self.fleet.advance(member, None, self.now)

    def work(self):
        started, self.jobs = self.jobs, []
        for member, job in started:
            with mock.patch.object(jobs, "Power", lambda *_arguments, name=member.name: self.boxes[name]):
                self.results.append((member, self.worker.run(member.config, job)))

    def finish(self):
        results, self.results = self.results, []
        for member, done in results:
            self.fleet.advance(member, done, self.now)

    def write(self):
        for box in self if self.api_up else ():
            member = self.fleet.members[box.name]
            if wanted_marks(box.name, member.state, member.node) != member.node.marks:
                put_marks(box.node, wanted_marks(box.name, member.state, view_of(box.node)), self.now)

    # What Cluster Autoscaler does.

    def increase(self, delta=1):
        self.fleet.increase(self.pool, delta, self.now)

    def release(self, box, *, taint=True):
        if taint:
            box.taint()
            self.watch()
        self.fleet.release(self.pool, [self.fleet.members[box.name]], self.now)

    def restart_autoscaler(self):
        for box in self:
            if self.fleet.members[box.name].claimed:
                box.taint(present=False)

    def scale_up_to(self, wanted):
        """Machines that are counted and still tainted are upcoming. Untainted ones serve pods only if they work."""
        present = [box for box in self if box.state.counted and not box.tainted()]
        upcoming = len(self.pool.counted) - len(present)
        open_to_pods = [box for box in present if box.ready and not box.tainted(UNREACHABLE)]
        serving = sum(box.node["status"]["allocatable"][GPU] == "1" for box in open_to_pods)
        if self._seen and (short := wanted - upcoming - serving) > 0:
            with suppress(Refusal):
                self.increase(short)

    # The fleet's effects.

    def start(self, member, job):
        assert not member.node.shut_down, "touched a machine that was shut down by hand"
        assert all(other is not member for other, _job in [*self.jobs, *self.results]), "two jobs at once"
        assert job is not Job.WAKE or member.state.demand, "woken without need"
        self.jobs.append((member, job))

    def changed(self, member, before):
        pass

    def would(self, member, action):
        self.dry_run_notices.append((member.name, action))

    # The API server, as the jobs see it.

    def request(self, method, path):
        self._answer()
        return self.boxes[path.rpartition("/")[2]].node

    def list(self, kind, labels="", fields=""):
        self._answer()
        busy = fields and self.boxes[fields.partition("=")[2]].work
        return [{"metadata": {"name": "job", "namespace": "default"}}] if busy else []

    def _answer(self):
        if not self.api_up:
            raise Unreachable("no API")
