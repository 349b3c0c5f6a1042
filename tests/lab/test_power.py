"""Real power-offs and wakes, on the lab's machines."""

import base64
import contextlib
import json
import re
from functools import partial

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils import names
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import NODE, SECRET
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.credentials import connect
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.nodes import is_awake
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.records import read_records
from ansible_collections.metalwake.k8s.plugins.module_utils.power.config import PowerConfig, Ssh, WakeOnLan
from ansible_collections.metalwake.k8s.plugins.module_utils.power.control import PowerControl, PowerReading
from ansible_collections.metalwake.k8s.plugins.module_utils.power.errors import Held, Refused
from ansible_collections.metalwake.k8s.plugins.plugin_utils.power.key import KEY_FILE, KEY_SECRET
from lab.host import eventually
from lab.images import WORKLOAD_IMAGE
from lab.layout import BROADCAST, LOGIN_USER, MACHINES
from lab.playbooks import IMPATIENT, WAKE_SLEEPERS, play

pytestmark = pytest.mark.timeout(400)

WAKE, SHUTDOWN, WOL = (f"metalwake.k8s.{name}" for name in ("wake", "shutdown", "wol"))
OUR_FILES = (
    f"grep -rl metalwake /etc/sudoers.d /home/{LOGIN_USER}/.ssh; "
    "ls /opt /etc/systemd/system /usr/local/bin /var/lib | grep metalwake; :"
)


@pytest.fixture
def cluster(lab):
    return connect(str(lab.kubeconfig))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Runs the power role. The autoscaler is away meanwhile, since it would switch the machines too."""

    def play_role(role, *arguments):
        playbook = tmp_path_factory.mktemp("play") / "play.yml"
        playbook.write_text(json.dumps([{"hosts": "all", "gather_facts": False, "roles": [f"metalwake.k8s.{role}"]}]))
        return play(*arguments, playbook=playbook)

    play_role("autoscaler", "-e", "autoscaler_enabled=false", *WAKE_SLEEPERS)
    # A run with --limit knows the other hosts only from the facts that this role stores.
    play_role("discovery")
    yield partial(play_role, "power")
    play_role("power", *WAKE_SLEEPERS)
    play_role("autoscaler", *IMPATIENT)


@pytest.fixture
def enrolled(awake, cluster, site, ansible):
    """`enrolled("gpu1")` is that machine, on and with the power role applied."""

    def prepare(name):
        machine = awake(name)
        if marks(cluster, name)[1]:
            succeeds(ansible(name, "-m", WAKE))
        if not machine.armed or name not in records(cluster):
            site()
        return machine

    return prepare


@pytest.fixture
def kept_awake(lab, awake, cluster, ansible):
    """gpu2, usable and left alone by the autoscaler."""
    lab.kubectl("annotate", "--overwrite", "node", "gpu2", f"{names.KEEP_AWAKE_ANNOTATION}=test")
    if marks(cluster, "gpu2")[1]:
        succeeds(ansible("gpu2", "-m", WAKE))
    eventually(lambda: awake("gpu2") and is_awake(cluster.get(NODE, "gpu2")), timeout=120)
    yield lab.machine("gpu2")
    lab.kubectl("annotate", "node", "gpu2", f"{names.KEEP_AWAKE_ANNOTATION}-")


def records(cluster):
    return read_records(cluster, names.DEFAULT_NAMESPACE)["power"]


def succeeds(run):
    assert run.returncode == 0, run.output
    return run.result()


def marks(cluster, name):
    node = cluster.get(NODE, name)
    return node["spec"].get("unschedulable", False), names.SHUT_DOWN_ANNOTATION in node["metadata"]["annotations"]


def as_the_service(cluster, machine, **config):
    record = records(cluster)[machine.name]
    key = base64.b64decode(cluster.get(SECRET, KEY_SECRET, names.DEFAULT_NAMESPACE)["data"][KEY_FILE]).decode()
    ssh = Ssh(machine.address, record["user"], KEY_FILE, record["host_keys"])
    return PowerControl(PowerConfig([WakeOnLan(machine.mac, BROADCAST)], ssh, **config), {KEY_FILE: key}.__getitem__)


@contextlib.contextmanager
def running(machine, *command):
    machine.run("systemd-run", "--unit=hold", "--collect", *command)
    try:
        yield
    finally:
        machine.run("systemctl", "stop", "hold")


@contextlib.contextmanager
def no_reload_of_systemd(*machines):
    """A running unit's file is changed behind systemd's back, which only a reload would show."""
    unit, file = "reload-witness.service", "/run/systemd/system/reload-witness.service"
    text = "[Unit]\nDescription=before\n[Service]\nRemainAfterExit=yes\nExecStart=/bin/true\n"
    for machine in machines:
        start = f'printf %s "$0" >{file} && systemctl start {unit} && sed -i s/before/after/ {file}'
        machine.run("sh", "-c", start, text)
    try:
        yield
        shown = {machine.run("systemctl", "show", "--property=Description", "--value", unit) for machine in machines}
        assert shown == {"before\n"}
    finally:
        for machine in machines:
            machine.run("sh", "-c", f"systemctl stop {unit}; rm {file}")


def test_shutdown_drains_and_wake_outlasts_lost_packets(lab, kept_awake, cluster, ansible):
    machine = kept_awake
    pod = {
        "nodeSelector": {"kubernetes.io/hostname": "gpu2"},
        "terminationGracePeriodSeconds": 1,
        "containers": [{"name": "work", "image": WORKLOAD_IMAGE, "command": ["sleep", "3600"]}],
    }
    template = {"metadata": {"labels": {"app": "work"}}, "spec": pod}
    spec = {"selector": {"matchLabels": {"app": "work"}}, "template": template}
    work = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "work"}, "spec": spec}
    lab.kubectl("apply", "-f", "-", stdin=json.dumps(work))
    try:
        lab.kubectl("rollout", "status", "deployment/work")
        [evicted] = succeeds(ansible("gpu2", "-m", SHUTDOWN, "-a", "ignore_holds=keep-awake"))["evicted"]
    finally:
        lab.kubectl("delete", "deployment", "work")
    assert evicted.startswith("default/work-")
    assert not machine.is_on
    assert marks(cluster, "gpu2") == (True, True)

    machine.drop_packets(1)
    assert succeeds(ansible("gpu2", "-m", WAKE))["via"] == "localhost"
    assert machine.is_on
    assert marks(cluster, "gpu2") == (False, False)


@pytest.mark.slow
def test_check_mode_and_a_second_call_switch_nothing(enrolled, cluster, ansible):
    machine = enrolled("gpu2")
    packets = machine.magic_packets
    assert not succeeds(ansible("gpu2", "-m", WAKE))["changed"]
    assert succeeds(ansible("gpu2", "-m", SHUTDOWN, "--check"))["changed"]
    assert (machine.is_on, marks(cluster, "gpu2")) == (True, (False, False))
    assert succeeds(ansible("gpu2", "-m", SHUTDOWN))["changed"]
    assert not succeeds(ansible("gpu2", "-m", SHUTDOWN))["changed"]
    assert succeeds(ansible("gpu2", "-m", WAKE, "--check"))["changed"]
    assert (machine.magic_packets, marks(cluster, "gpu2")) == (packets, (True, True))
    succeeds(ansible("gpu2", "-m", WAKE))


def test_the_role_prepares_only_the_sleep_group_and_leaves_nothing(lab, awake, cluster, site):
    machines = [awake(spec.name) for spec in MACHINES]
    with no_reload_of_systemd(*machines):
        site("-e", "power_enabled=false")
    preview = site("--check", "--diff")
    assert "PRIVATE KEY" not in preview
    for name in ("/etc/sudoers.d/metalwake-guard", "/opt/metalwake/guard"):
        assert f"\n+ {name}\n" in preview
    # This file exists already, so the diff shows the line that it gains.
    assert re.search(rf"after: /home/{LOGIN_USER}/.ssh/authorized_keys\n@@.*\n mode .*\n\+restrict,command=", preview)
    assert "def serve(" not in preview
    assert not records(cluster)
    assert [machine.run("sh", "-c", OUR_FILES) for machine in machines] == [""] * len(machines)
    assert not any(machine.armed for machine in machines)

    with no_reload_of_systemd(*machines):
        output = site("--diff", "-vvv", "-e", "metalwake_full_diff=true")
    key = cluster.get(SECRET, KEY_SECRET, names.DEFAULT_NAMESPACE)["data"][KEY_FILE]
    assert key not in output
    assert "PRIVATE KEY" not in output
    sleepers = {spec.name for spec in MACHINES if spec.may_sleep}
    assert set(records(cluster)) == sleepers
    assert {machine.name for machine in machines if machine.armed} == sleepers
    assert not re.search("changed=[1-9]", site() + site("--limit", "base1"))
    assert set(records(cluster)) == sleepers


def test_the_power_off_key_respects_holds_and_then_powers_off(enrolled, cluster, site):
    machine = enrolled("gpu1")
    power = as_the_service(cluster, machine)
    eventually(lambda: power.holds() == [])

    with running(machine, "systemd-inhibit", "--what=shutdown", "--who=backup", "--why=copying", "sleep", "300"):
        eventually(lambda: "inhibitor" in dict(power.holds()))
        with pytest.raises(Held, match="backup blocks shutdown: copying"):
            power.power_off()
        assert as_the_service(cluster, machine, ignore_holds=["inhibitor", "job"]).holds() == []
    with running(machine, "sh", "-c", "exec sleep 300 </dev/nvidia-uvm"):
        eventually(lambda: [hold.kind for hold in power.holds()] == ["gpu", "job"])
    with pytest.raises(Refused, match="another machine"):
        as_the_service(cluster, machine, machine_id="0" * 32).power_off()
    assert machine.is_on

    power.power_off()
    eventually(lambda: power.probe() is PowerReading.SILENT)
    machine.wait_off()
    eventually(lambda: not is_awake(cluster.get(NODE, "gpu1")))
    assert not re.search("changed=[1-9]", site())
    assert "gpu1" in records(cluster)
    power.power_on()
    eventually(lambda: power.probe() is PowerReading.ANSWERS)


def test_peoples_work_holds_a_machine_and_its_own_daemons_do_not(enrolled, cluster, ansible):
    machine = enrolled("gpu1")
    power = as_the_service(cluster, machine, ignore_holds=["login"])
    eventually(lambda: power.holds() == [])
    detach = "setsid --fork {} </dev/null >/dev/null 2>&1".format
    work = (
        detach("nohup sleep 301"),
        detach("sudo tail -f /dev/null"),
        "sudo systemd-run --unit=copy --collect sleep 302",
        "metalwake-keep-awake 1h thesis",
    )
    try:
        run = ansible("gpu1", "-m", "raw", "-a", " && ".join(work), "-e", "ansible_ssh_use_tty=false")
        assert run.returncode == 0, run.output
        reasons = "; ".join(hold.reason for hold in power.holds())
        for expected in ("{} runs sleep", "({}|root) runs tail", "root runs sleep", "{} keeps it on until .*: thesis"):
            assert re.search(expected.format(LOGIN_USER), reasons)
    finally:
        machine.run("sh", "-c", "pkill -xf 'sleep 301|tail -f /dev/null'; systemctl stop copy; :")
        machine.run("runuser", "-u", LOGIN_USER, "/usr/local/bin/metalwake-keep-awake", "cancel")
    eventually(lambda: power.holds() == [])


@pytest.mark.slow
def test_wake_picks_a_peer_for_a_subnet_that_the_controller_is_not_on(lab, enrolled, ansible):
    machine, peer = enrolled("intel1"), lab.machine("base1")
    machine.cut_power()
    peer.run("ip", "address", "add", "198.18.0.1/24", "dev", "eth0")
    try:
        result = succeeds(ansible("intel1", "-m", WAKE, "-a", "broadcast=198.18.0.255 wait=ready"))
    finally:
        peer.run("ip", "address", "del", "198.18.0.1/24", "dev", "eth0")
    assert result["via"] == "base1"
    assert machine.is_ready


@pytest.mark.slow
def test_wake_needs_only_a_mac_when_the_api_is_down(lab, enrolled, ansible):
    machine = enrolled("intel1")
    machine.cut_power()
    lab.stop_api()
    assert "give it power_mac" in ansible("intel1", "-m", WAKE).output
    assert succeeds(ansible("intel1", "-m", WAKE, "-e", f"power_mac={machine.mac.upper().replace(':', '-')}"))["woken"]
    assert machine.is_on


@pytest.mark.slow
def test_wake_reports_a_machine_that_does_not_boot(enrolled, ansible):
    machine = enrolled("gpu1")
    machine.cut_power()
    machine.fail_to_boot()
    run = ansible("gpu1", "-m", WAKE, "-a", "timeout=3")
    assert run.returncode
    assert "did not come up" in run.output


@pytest.mark.slow
def test_the_cycle_playbook_keeps_an_admins_cordon(lab, enrolled, cluster):
    machine = enrolled("gpu2")
    boots = machine.boots
    lab.kubectl("cordon", "gpu2")
    try:
        play("-e", "target=gpu2", playbook="metalwake.k8s.cycle")
        assert marks(cluster, "gpu2") == (True, False)
    finally:
        lab.kubectl("uncordon", "gpu2")
    assert machine.boots == boots + 1


@pytest.mark.slow
def test_the_playbooks_switch_many_machines(enrolled):
    machines = [enrolled("gpu1"), enrolled("intel1")]
    play("-e", "target=gpu1,intel1", playbook="metalwake.k8s.shutdown")
    assert not any(machine.is_on for machine in machines)
    play(playbook="metalwake.k8s.wake")
    assert all(machine.is_on for machine in machines)


@pytest.mark.slow
def test_wol_arms_again_at_boot_and_at_shutdown(lab, awake, ansible):
    machine = awake("base1")
    assert succeeds(ansible("base1", "-b", "-m", WOL, "--check"))["changed"]
    assert not machine.armed
    assert succeeds(ansible("base1", "-b", "-m", WOL))["interfaces"] == [{"name": "eth0", "mac": machine.mac}]
    try:
        assert machine.armed
        assert not succeeds(ansible("base1", "-b", "-m", WOL))["changed"]
        for step in ("stop", "start"):
            machine.run("ethtool", "-s", "eth0", "wol", "d")
            assert not machine.armed
            machine.run("systemctl", step, "metalwake-wol")
            assert machine.armed
        assert machine.run("systemctl", "is-enabled", "metalwake-wol").strip() == "enabled"
    finally:
        assert succeeds(ansible("base1", "-b", "-m", WOL, "-a", "state=absent"))["changed"]
    assert not machine.armed
    assert machine.run("sh", "-c", OUR_FILES) == ""
    assert not succeeds(ansible("base1", "-b", "-m", WOL, "-a", "state=absent"))["changed"]
