"""The autoscaler service takes over machines in every state that the release left them in.

One service gets them all. `opened` is what it made of them at first, and a test that goes on from there has machines
of its own. A machine's network card is a UDP socket on loopback, and its power is a word in a file.
"""

import json
import socket
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace

import grpc
import pytest

from tests.released import stored, surface
from tests.released.adapter import eventually
from tests.released.stored import NAMESPACE, POWER_STATE, power_state, taints
from tests.released.surface import broken, load

CASES = list(load("machines"))
WAKING = [case for case in CASES if case.startswith("waking")]
DRAINED = ("ToBeDeletedByClusterAutoscaler", "NoSchedule")
KEEP_AWAKE, STAYS_AWAKE, SHUT_DOWN = (f"metalwake.io/{name}" for name in ("keep-awake", "stays-awake", "shut-down"))
SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
WATTS = 100


class Machine:
    def __init__(self, api, folder, nic, captured):
        self._api, self._nic, self._packets = api, nic, 0
        self.group = captured["group"]
        self.released = stored.bring_forward(captured["node"], captured["captured_at"])
        self.restored_at = time.time()
        self.name = self.released["metadata"]["name"]
        self._path = f"/api/v1/nodes/{self.name}"
        self.switch, self.told_to_power_off = folder / f"{self.name}.power", folder / f"{self.name}.told"
        self.switch.write_text("on" if captured["powered"] else "off")
        nic.bind(("127.0.0.1", 0))
        nic.setblocking(False)
        self.port = nic.getsockname()[1]
        self.mac = (0x020000000000 + self.port).to_bytes(6).hex(":")

    @property
    def config(self):
        ids = self.released["status"]["nodeInfo"]
        power = {
            "wakeOnLan": [{"mac": self.mac, "broadcast": "127.0.0.1", "port": self.port}],
            "command": {"powerOff": ["touch", str(self.told_to_power_off)], "status": ["cat", str(self.switch)]},
            "machineId": ids["machineID"],
            "systemUuid": ids["systemUUID"],
        }
        return {"hostname": self.name, "group": self.group, "watts": WATTS, "power": power}

    @property
    def node(self):
        return self._api.get(self._path)

    @property
    def packets(self):
        with suppress(BlockingIOError):
            while self._nic.recv(200):
                self._packets += 1
        return self._packets

    def reach(self, state):
        """Returns its Node."""
        return eventually(lambda: power_state(node := self.node)["phase"] == state and node, what=state)

    def boot(self):
        """What its kubelet and Kubernetes' node controller would do."""
        self.switch.write_text("on")
        # First, because the service edits the same list once the Node is Ready.
        others = [
            one for one in self.node["spec"].get("taints", []) if not one["key"].startswith("node.kubernetes.io/")
        ]
        self._api.patch(self._path, {"spec": {"taints": others}})
        self._report("True", nodeInfo={"bootID": "after-the-upgrade"})

    def go_off(self):
        self.switch.write_text("off")
        self._report("Unknown")

    def _report(self, ready, **more):
        times = dict.fromkeys(("lastHeartbeatTime", "lastTransitionTime"), stored.timestamp(time.time()))
        conditions = [{"type": "Ready", "status": ready, **times}]
        self._api.patch(f"{self._path}/status", {"status": {"conditions": conditions, **more}})


@pytest.fixture(scope="module")
def folder():
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


@pytest.fixture(scope="module")
def machines(api, folder):
    api.post("/api/v1/namespaces", {"metadata": {"name": NAMESPACE}})
    captures = stored.read("machines")
    with ExitStack() as stack:
        found = {}
        for case, captured in captures.items():
            found[case] = Machine(api, folder, stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)), captured)
            for obj in (found[case].released, *captured["objects"]):
                stored.restore(api, obj)
        found["asleep-after-failed-wake"].group = found["asleep"].group
        yield found


@pytest.fixture(scope="module")
def ansible(api, folder, machines):
    """Each host's sshd is a socket that says nothing, and its `ssh` a program that does nothing."""
    with socket.create_server(("127.0.0.1", 0)) as sshd:
        login = {"ansible_host": "127.0.0.1", "ansible_port": sshd.getsockname()[1], "ansible_ssh_executable": "true"}
        hosts = {
            one.name: {
                "power_mac": one.mac,
                "power_broadcast": "127.0.0.1",
                "power_port": one.port,
                "power_command": {"status": ["cat", str(one.switch)]},
            }
            for one in machines.values()
        }
        (folder / "inventory.json").write_text(json.dumps({"may_sleep": {"hosts": hosts, "vars": login}}))
        settings = {"KUBECONFIG": str(api.kubeconfig), "ANSIBLE_CALLBACK_RESULT_FORMAT": "json"}
        yield lambda *command: surface.output_of(*command, f"--inventory={folder}/inventory.json", **settings)


@pytest.fixture(scope="module")
def status(machines, ansible):
    """Taken before the service starts, so from the release's own annotations."""
    said = ansible("ansible", machines["on"].name, "-m", "metalwake.k8s.status_info")
    return json.loads(said.partition("=>")[2])


@pytest.fixture(scope="module")
def service(api, folder, machines, status):
    rack = api.rack(folder)
    groups = [{"id": group} for group in sorted({one.group for one in machines.values()})]
    # No time runs out, however slow the tests are.
    timing = {"wakeRepeat": 0.3, **dict.fromkeys(("boot", "devices", "drain", "powerOff"), 3600)}
    config = {"version": 1, "namespace": NAMESPACE, "timing": timing, "nodeGroups": groups}
    rack.config.write_text(json.dumps({**config, "nodes": [one.config for one in machines.values()]}))
    try:
        rack.start()
        yield rack
    finally:
        rack.close()
        print(rack.log("service")[-8000:])


@pytest.fixture(scope="module", autouse=True)
def opened(service, machines):
    # By the time that it has repeated a packet this often, it has also dealt with all the other machines.
    eventually(lambda: all(machines[case].packets >= 5 for case in WAKING), what="the wakes to go on")
    return SimpleNamespace(
        families=surface.scrape(service.metrics_port),
        at=time.time(),
        nodes={case: one.node for case, one in machines.items()},
        woken={case for case, one in machines.items() if one.packets},
        powered_off={case for case, one in machines.items() if one.told_to_power_off.exists()},
        sizes={case: service.call("NodeGroupTargetSize", id=one.group).targetSize for case, one in machines.items()},
    )


def series(opened, machine, name):
    samples = (sample for family in opened.families for sample in family.samples)
    return [one for one in samples if (one.name, one.labels.get("node")) == (f"metalwake_machine_{name}", machine.name)]


def value(opened, machine, name):
    (sample,) = series(opened, machine, name)
    return sample.value


def wake_one_of(service, machine):
    service.call("NodeGroupIncreaseSize", id=machine.group, delta=1)


@pytest.mark.parametrize("case", CASES)
def test_it_opens_in_the_same_state(opened, machines, status, case):
    machine = machines[case]
    state = power_state(machine.released)["phase"]
    assert [one.labels["state"] for one in series(opened, machine, "state") if one.value] == [state]
    assert power_state(opened.nodes[case])["phase"] == state
    assert [row["power"] for row in status["machines"] if row["name"] == machine.name] == [state]


@pytest.mark.parametrize("case", CASES)
def test_its_counters_are_kept(opened, machines, case):
    machine = machines[case]
    before, after = power_state(machine.released), power_state(opened.nodes[case])
    assert value(opened, machine, "wakes_total") == after["wakes"] == before["wakes"] > 0
    assert value(opened, machine, "boot_seconds") == after["bootSeconds"] == before["bootSeconds"] > 0
    slept = value(opened, machine, "asleep_seconds_total")
    # The stored figure leaves out the present sleep, which began before the upgrade.
    least = before["asleepSeconds"] + (machine.restored_at - before["since"] if before["phase"] == "asleep" else 0)
    most = before["asleepSeconds"] + (0 if case.startswith("on") else opened.at - before["since"])
    assert 0 < before["asleepSeconds"] <= after["asleepSeconds"] <= most
    assert least <= slept <= most
    assert value(opened, machine, "energy_saved_joules_total") == pytest.approx(slept * WATTS)


@pytest.mark.parametrize("case", CASES)
def test_its_holds_cordon_taints_and_provider_id_are_kept(opened, machines, case):
    before, after = machines[case].released, opened.nodes[case]
    assert taints(after) == taints(before) if case.startswith("on") else taints(after) >= taints(before)
    for key in ("unschedulable", "providerID"):
        assert after["spec"].get(key) == before["spec"].get(key)
    assert after["metadata"]["annotations"].keys() >= before["metadata"]["annotations"].keys()
    assert value(opened, machines[case], "held") == (STAYS_AWAKE in before["metadata"]["annotations"])


def test_only_what_was_under_way_goes_on(opened):
    assert opened.woken == set(WAKING)
    assert opened.powered_off <= {"stopping", "stopping-but-wanted"}


def test_cluster_autoscaler_is_told_the_same_sizes(opened):
    released = load("surface/autoscaler")["target_sizes"]
    assert {case: opened.sizes[case] for case in released} == released


def test_the_metrics(opened):
    assert broken(load("surface/autoscaler")["metrics"], surface.metrics(opened.families)) == []


def test_the_status(status, machines):
    released, rows = load("surface/status"), {row["name"]: row for row in status["machines"]}
    assert broken(released["keys"], keys_of(status)) == []
    assert {case for case, one in machines.items() if rows[one.name]["stays_awake"]} >= set(released["stay_awake"])
    subjects = {problem["subject"] for problem in status["problems"]}
    assert {case for case, one in machines.items() if one.name in subjects} >= set(released["have_problems"])


def keys_of(result):
    """With the type of each value. A list stands for its first entry."""
    if isinstance(result, list):
        return {"each": {key: type(entry).__name__ for first in result[:1] for key, entry in first.items()}}
    return {key: keys_of(entry) for key, entry in result.items()} if isinstance(result, dict) else type(result).__name__


@pytest.mark.parametrize("case", WAKING)
def test_a_wake_ends_when_the_machine_has_booted(machines, case):
    machine = machines[case]
    machine.boot()
    assert power_state(machine.reach("on"))["wakes"] == power_state(machine.released)["wakes"]
    eventually(lambda: not taints(machine.node), what="the taints to go")


def test_a_drained_machine_is_powered_off_once_its_last_pod_is_gone(api, machines):
    machine = machines["checking"]
    api.delete("/api/v1/namespaces/default/pods/checking")
    eventually(machine.told_to_power_off.exists)
    machine.go_off()
    assert DRAINED in taints(machine.reach("asleep"))


def test_a_power_off_ends_asleep_or_in_the_wake_that_waited_for_it(machines):
    unwanted, wanted = machines["stopping"], machines["stopping-but-wanted"]
    for machine in (unwanted, wanted):
        machine.go_off()
    unwanted.reach("asleep")
    eventually(lambda: wanted.packets >= 3, what="the wake")
    assert unwanted.packets == 0


def test_a_machine_whose_last_wake_failed_is_still_woken_last(service, machines):
    worn, failed = machines["asleep"], machines["asleep-after-failed-wake"]
    wake_one_of(service, worn)
    eventually(lambda: worn.packets or failed.packets)
    assert failed.packets == 0
    assert power_state(worn.reach("waking"))["wakes"] == power_state(worn.released)["wakes"] + 1


@pytest.mark.parametrize("case", ["asleep-cordoned-by-admin", "quarantined"])
def test_a_machine_that_was_out_of_use_still_is(service, machines, case):
    with pytest.raises(grpc.RpcError) as refusal:
        wake_one_of(service, machines[case])
    assert refusal.value.code() is grpc.StatusCode.FAILED_PRECONDITION


def test_the_cordon_of_cluster_autoscaler_is_lifted_after_a_wake(service, machines):
    machine = machines["asleep-cordoned-by-autoscaler"]
    wake_one_of(service, machine)
    eventually(lambda: machine.packets)
    machine.boot()
    machine.reach("on")
    assert eventually(lambda: not machine.node["spec"].get("unschedulable"))


def test_the_annotations_of_a_hold_go_with_it(api, machines):
    machine = machines["on-keep-awake"]
    api.patch(f"/api/v1/nodes/{machine.name}", {"metadata": {"annotations": {KEEP_AWAKE: None}}})
    assert eventually(lambda: {STAYS_AWAKE, SCALE_DOWN_DISABLED}.isdisjoint(machine.node["metadata"]["annotations"]))


def test_only_wake_ends_a_shutdown_and_it_lifts_only_its_own_cordon(service, machines, ansible):
    pair = [machines["shut-down"], machines["shut-down-cordoned-by-admin"]]
    for machine in pair:
        with pytest.raises(grpc.RpcError):
            wake_one_of(service, machine)
        machine.boot()
    ansible("ansible-playbook", "metalwake.k8s.wake", "-e", f"target={pair[0].name},{pair[1].name} wake_timeout=60")
    nodes = [machine.reach("on") for machine in pair]
    assert [node["spec"].get("unschedulable", False) for node in nodes] == [False, True]
    assert not any(SHUT_DOWN in node["metadata"]["annotations"] for node in nodes)


def test_a_state_from_a_newer_release_is_unknown_and_left_as_it_is(api, service, machines):
    machine = machines["asleep-with-gpu-fault"]
    newer = json.dumps(power_state(machine.released) | {"version": 1000})
    machine.switch.write_text("no answer")
    api.patch(f"/api/v1/nodes/{machine.name}", {"metadata": {"annotations": {POWER_STATE: newer}}})

    def states():
        now = SimpleNamespace(families=surface.scrape(service.metrics_port))
        return [one.labels["state"] for one in series(now, machine, "state") if one.value]

    eventually(lambda: states() == ["unknown"], what="the state unknown")
    assert machine.node["metadata"]["annotations"][POWER_STATE] == newer
