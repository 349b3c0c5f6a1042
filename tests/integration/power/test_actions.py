"""`wake` and `shutdown` through Ansible, against the sandbox's sshd and a real API server."""

import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils import names
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import NODE
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.nodes import is_ready
from lab.host import eventually, free_port
from lab.samples import make_node

WAKE, SHUTDOWN = "metalwake.k8s.wake", "metalwake.k8s.shutdown"


@pytest.fixture
def listener():
    with socket.socket(type=socket.SOCK_DGRAM) as card:
        card.bind(("127.0.0.1", 0))
        card.settimeout(30)
        yield card


def marks(cluster, name):
    node = cluster.get(NODE, name)
    annotations = node["metadata"].get("annotations", {})
    return node["spec"].get("unschedulable", False), names.SHUT_DOWN_ANNOTATION in annotations


def test_shutdown_becomes_root_drains_and_marks_and_wake_undoes_that(run, sandbox, cluster, namespace, node, add_pod):
    add_pod("web")
    result = run(SHUTDOWN)
    assert result.get("evicted") == [f"{namespace}/web"], result
    assert sandbox.off_mark.exists()
    assert marks(cluster, node) == (True, True)
    assert not result["failed"]
    assert run(WAKE).items() >= {"changed": True, "failed": False}.items()
    assert marks(cluster, node) == (False, False)


def test_an_unfinished_drain_leaves_the_machine_on_and_uncordoned(run, sandbox, cluster, node, add_pod, budget):
    add_pod("guarded", labels={"app": "guarded"})
    assert "disruption budget" in run(SHUTDOWN, "drain_timeout=0 force=true")["msg"]
    assert not sandbox.off_mark.exists()
    assert marks(cluster, node) == (False, False)


def test_all_reasons_to_stay_on_are_given_before_anything_is_evicted(run, sandbox, cluster, node, add_pod):
    (sandbox.folder / "boot_id").write_text(Path("/proc/sys/kernel/random/boot_id").read_text())
    add_pod("bare", owner=None)
    sandbox.start("etcd")
    sandbox.start("ceph-osd")
    result = run(SHUTDOWN, power_command=None, power_control_plane_groups=["ungrouped"])
    reasons = ("recreate its pods", "runs Ansible", "group ungrouped", "runs etcd", "give it power_mac", "Ceph OSD")
    assert [reason for reason in reasons if reason not in result["msg"]] == []
    assert (result["changed"], sandbox.off_mark.exists(), marks(cluster, node)) == (False, False, (False, False))


@pytest.mark.parametrize("by_switch", [False, True])
def test_a_hold_that_begins_during_the_drain_counts(run, sandbox, cluster, node, add_pod, budget, by_switch):
    add_pod("guarded", labels={"app": "guarded"})
    command = {"power_on": ["true"], "power_off": sandbox.power_off_command if by_switch else []}
    with ThreadPoolExecutor() as pool:
        shutdown = pool.submit(run, SHUTDOWN, "timeout=0 drain_timeout=60", power_command=command)
        eventually(lambda: marks(cluster, node) == (True, True), timeout=60)
        sandbox.start("ceph-osd")
        budget(1)
        assert "stays on: it runs a Ceph OSD" in shutdown.result()["msg"]
    assert not sandbox.off_mark.exists()
    assert marks(cluster, node) == (False, False)


def test_check_mode_switches_nothing(run, sandbox, cluster, node):
    before = cluster.get(NODE, node)
    result = run(SHUTDOWN, "timeout=0", "--check")
    assert (result["changed"], result["failed"], sandbox.off_mark.exists()) == (True, False, False)
    sandbox.off_mark.touch()
    for module, words in ((SHUTDOWN, "was already off"), (WAKE, "Powered")):
        result = run(module, "", "--check", ansible_port=free_port())
        assert (result["changed"], result["failed"], words in result["msg"]) == (True, False, True)
    assert (sandbox.off_mark.exists(), cluster.get(NODE, node)) == (True, before)


def test_a_machine_that_is_off_already_is_only_marked(run, sandbox, cluster, node):
    sandbox.off_mark.touch()
    results = [run(SHUTDOWN, ansible_port=free_port()) for call in range(2)]
    assert [(result["changed"], result["failed"]) for result in results] == [(True, False), (False, False)]
    assert marks(cluster, node) == (True, True)


@pytest.fixture(params=["another cluster", "no kubeconfig"])
def no_node(request, run, cluster, node, tmp_path):
    """Host variables with which no cluster knows the sandbox."""
    cluster.patch(NODE, node, {"status": {"nodeInfo": {"machineID": "0" * 32}}}, subresource="status")
    missing = {"metalwake_kubeconfig": str(tmp_path / "none")} if request.param == "no kubeconfig" else {}
    return {"metalwake_node_name": "", **missing}


def test_a_host_in_no_cluster_is_shut_down_and_woken_and_its_holds_count(run, sandbox, no_node):
    sandbox.start("ceph-osd")
    assert "stays on: it runs a Ceph OSD" in run(SHUTDOWN, **no_node)["msg"]
    assert not sandbox.off_mark.exists()
    assert run(SHUTDOWN, "ignore_holds=ceph", **no_node)["msg"] == "box is off. It has no Node to mark."
    assert run(WAKE, "wait=none", ansible_port=free_port(), **no_node)["woken"]
    assert not sandbox.off_mark.exists()


def test_the_playbook_names_its_own_variable_against_a_hold(ansible, run, sandbox, tmp_path):
    sandbox.start("ceph-osd")
    assert ". ignore_holds overrides" in run(SHUTDOWN)["msg"]
    playbook = ("metalwake.k8s.shutdown", "-i", tmp_path / "inventory.json", "-e", "target=box")
    assert "(ceph). -e shutdown_ignore_holds=" in ansible(*playbook, program="ansible-playbook").output
    assert not sandbox.off_mark.exists()


def test_a_kubelet_with_no_node_goes_off_only_when_forced_and_undrained(run, sandbox, no_node):
    sandbox.start("kubelet")
    assert "cannot tell what runs on it" in run(SHUTDOWN, "force=true", **no_node)["msg"]
    assert not sandbox.off_mark.exists()
    assert "is off" in run(SHUTDOWN, "force=true drain=false", **no_node)["msg"]


def test_with_the_api_down_shutdown_promises_nothing_that_it_cannot_keep(run, sandbox, control_plane, tmp_path):
    (tmp_path / "down").write_text(
        control_plane.kubeconfig.read_text().replace(control_plane.url, f"https://127.0.0.1:{free_port()}")
    )
    down = {"metalwake_kubeconfig": str(tmp_path / "down")}
    assert "cannot tell what runs on it" in run(SHUTDOWN, **down)["msg"]
    assert not sandbox.off_mark.exists()
    assert "is off, but could not be marked to stay off" in run(SHUTDOWN, "force=true drain=false", **down)["msg"]
    done = run(SHUTDOWN, ansible_port=free_port(), **down)
    assert done["msg"].startswith("box was already off, but could not be marked")
    assert done["failed"]


def test_the_pods_of_a_renamed_machine_are_found_under_its_new_name(run, sandbox, cluster, node, add_pod):
    old = make_node(f"old-{node}", ready=False)
    old["status"]["nodeInfo"] = {"machineID": sandbox.machine_id}
    cluster.create(NODE, old)
    try:
        add_pod("training", owner=None)
        assert "recreate its pods" in run(SHUTDOWN, metalwake_node_name=f"old-{node}")["msg"]
        assert not sandbox.off_mark.exists()
    finally:
        cluster.delete(NODE, f"old-{node}")


def test_a_wake_that_does_not_wait_keeps_pods_off_the_node_that_still_says_ready(run, cluster, node):
    cluster.patch(NODE, node, {"spec": {"taints": None}})
    run(SHUTDOWN)
    assert run(WAKE, "wait=none", ansible_port=free_port())["woken"]
    found = cluster.get(NODE, node)
    assert (marks(cluster, node), is_ready(found)) == ((False, False), False)
    assert [taint["key"] for taint in found["spec"]["taints"]] == ["node.kubernetes.io/unreachable"]


def test_force_does_not_pass_the_node_of_another_machine(run, sandbox, cluster, node):
    cluster.patch(NODE, node, {"status": {"nodeInfo": {"machineID": "0" * 32}}}, subresource="status")
    assert "another machine" in run(SHUTDOWN, "force=true")["msg"]
    assert not sandbox.off_mark.exists()
    assert marks(cluster, node) == (False, False)


def test_a_machine_that_stays_up_is_a_failure_and_stays_cordoned(run, cluster, node):
    assert "not seen to be off" in run(SHUTDOWN, "timeout=1", power_off_command=["true"])["msg"]
    assert marks(cluster, node) == (True, True)


def test_a_power_off_command_that_fails_may_have_worked_so_the_cordon_stays(run, cluster, node):
    command = {"power_on": ["true"], "power_off": ["sh", "-c", "echo connection closed >&2; exit 255"]}
    assert "connection closed" in run(SHUTDOWN, "timeout=0", power_command=command)["msg"]
    assert marks(cluster, node) == (True, True)


def test_a_hung_machine_loses_power_only_when_that_is_asked(run, sandbox):
    status = ["sh", "-c", '[ -e "$0" ] && echo off || echo on', str(sandbox.off_mark)]
    hung = {"ansible_port": free_port(), "power_command": {"force_off": sandbox.power_off_command, "status": status}}
    assert run(SHUTDOWN, "force=true drain=false", **hung)["unreachable"]
    assert not sandbox.off_mark.exists()
    assert not run(SHUTDOWN, "force=true drain=false cut_power=true", **hung)["failed"]
    assert sandbox.off_mark.exists()


def test_with_no_status_a_hung_machine_counts_as_off_only_if_the_command_worked(run):
    def cut_power(command):
        hung = {"ansible_port": free_port(), "power_command": {"force_off": [command]}}
        return run(SHUTDOWN, "force=true drain=false cut_power=true", **hung)["msg"]

    assert "false ended with status 1" in cut_power("false")
    assert "is off, and stays off" in cut_power("true")


def test_force_does_not_pass_a_local_connection(run, sandbox):
    assert "local connection" in run(SHUTDOWN, "force=true drain=false", ansible_connection="local")["msg"]
    assert not sandbox.off_mark.exists()


def test_wake_keeps_waiting_when_only_a_repeat_is_refused(run, tmp_path):
    once = {"ansible_port": free_port(), "power_command": {"power_on": ["mkdir", str(tmp_path / "starting")]}}
    assert "did not come up in 4 s" in run(WAKE, "timeout=4", **once)["msg"]
    assert run(WAKE, "timeout=4", **once)["msg"].startswith("mkdir ended with status 1")


def test_wake_waits_until_the_node_takes_pods(run, cluster, node):
    cluster.patch(NODE, node, {"spec": {"taints": [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]}})
    assert "its Node is not Ready" in run(WAKE, "wait=ready timeout=1")["msg"]
    cluster.patch(NODE, node, {"spec": {"taints": None}})
    assert run(WAKE, "wait=ready")["msg"] == "box was already up."


def test_a_peer_sends_the_packet_for_another_machine(run, listener):
    packet = f"mac=0000.5E00.5301 secure_on=01-02-03-04-05-06 broadcast=127.0.0.1 port={listener.getsockname()[1]}"
    assert run(WAKE, packet, power_mac="00:00:5e:00:53:02").get("via") == "box"
    assert listener.recv(200) == b"\xff" * 6 + bytes.fromhex("00005e005301") * 16 + bytes(range(1, 7))


def test_a_peer_that_cannot_send_does_not_keep_the_switch_from_being_tried(run, tmp_path):
    packet = "via=box wait=none broadcast=127.0.0.1"
    off = {"ansible_port": free_port(), "power_mac": "00:00:5e:00:53:02"}
    assert "could not send" in run(WAKE, packet, power_command=None, **off)["msg"]
    assert run(WAKE, packet, power_command={"power_on": ["touch", str(tmp_path / "on")]}, **off)["woken"]
    assert (tmp_path / "on").exists()


def test_a_mac_that_yaml_made_a_number_is_refused(ansible, tmp_path):
    play = tmp_path / "play.yml"
    task = f"{WAKE}: {{mac: 10:22:33:44:55:06, broadcast: 127.0.0.1}}"
    play.write_text(f"- hosts: localhost\n  gather_facts: false\n  tasks:\n    - {task}\n")
    assert "Put it in quotes" in ansible(play, program="ansible-playbook").output


def test_the_shutdown_playbook_needs_its_targets_named(ansible):
    done = ansible("metalwake.k8s.shutdown", "-i", "localhost,", "-c", "local", program="ansible-playbook")
    assert done.returncode
    assert "-e target=" in done.output
