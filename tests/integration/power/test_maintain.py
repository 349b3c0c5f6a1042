"""The `maintain` playbook against the sandbox's sshd and a real API server. A "reboot" only writes a new boot ID."""

import json
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils import names
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import NODE, POD
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.maintenance_note import (
    read_note,
    summarize_maintenance,
)
from lab.host import eventually, free_port
from lab.samples import make_node

NEW_BOOT = "00000000-0000-4000-8000-000000000001"


@pytest.fixture
def kubelet(cluster, node, sandbox):
    """Reports the sandbox's boot ID."""
    over = threading.Event()

    def report(last=None):
        while not over.wait(0.1):
            if (boot_id := (sandbox.folder / "boot_id").read_text().strip()) not in (last, ""):
                info, last = {"bootID": boot_id, "machineID": sandbox.machine_id, "systemUUID": ""}, boot_id
                cluster.patch(NODE, node, {"status": {"nodeInfo": info}}, subresource="status")

    cluster.patch(NODE, node, {"spec": {"taints": None}})
    thread = threading.Thread(target=report)
    thread.start()
    yield
    over.set()
    thread.join()


@pytest.fixture
def maintain(ansible, sandbox, control_plane, node, kubelet, tmp_path):
    """Run the playbook for the host `box`. The hosts `next` and `last` have no Node."""
    box = {
        "ansible_port": sandbox.port,
        "ansible_user": sandbox.user,
        "ansible_private_key_file": str(tmp_path / "login"),
        "ansible_python_interpreter": "/usr/bin/python3",
        "metalwake_node_name": node,
    }
    shared = {
        "ansible_host": "127.0.0.1",
        "ansible_ssh_args": sandbox.ssh_options,
        "metalwake_kubeconfig": str(control_plane.kubeconfig),
        "power_off_command": sandbox.power_off_command,
        "power_reboot_command": ["sh", "-c", f'echo {NEW_BOOT} >"$0"', str(tmp_path / "boot_id")],
    }

    def call(*flags, tasks=None, target="box", **variables):
        hosts = {
            "box": {**box, **variables},
            "next": {"ansible_port": free_port()},
            "last": {"ansible_port": free_port()},
        }
        (tmp_path / "inventory.json").write_text(json.dumps({"all": {"hosts": hosts, "vars": shared}}))
        (tmp_path / "tasks.yml").write_text(json.dumps(tasks))
        extras = ["-e", f"target={target}", *(["-e", f"maintain_tasks={tmp_path}/tasks.yml"] if tasks else [])]
        inventory = ["-i", tmp_path / "inventory.json"]
        return ansible("metalwake.k8s.maintain", *inventory, *extras, *flags, program="ansible-playbook")

    return call


def rebooted(sandbox):
    return NEW_BOOT in (sandbox.folder / "boot_id").read_text()


def marks(cluster, name):
    node = cluster.get(NODE, name)
    return node["spec"].get("unschedulable", False), sorted(node["metadata"].get("annotations", {}))


def test_a_failed_task_stops_the_run_and_a_second_run_finishes_the_machine(
    maintain, sandbox, cluster, namespace, node, add_pod
):
    add_pod("web")
    done = maintain(tasks=[{"name": "Upgrade", "fail": {"msg": "a secret"}}], target="box,next")
    assert (done.returncode != 0, "[next]" in done.output, rebooted(sandbox)) == (True, False, False), done.output
    assert "-e target=box -e maintain_hand_back=true" in done.output
    found = cluster.get(NODE, node)
    assert summarize_maintenance(found, time.time()).problem == "Its maintenance failed: the task 'Upgrade' failed."
    assert (found["spec"]["unschedulable"], cluster.list(POD, namespace)) == (True, [])

    done = maintain(tasks=[{"file": {"path": "/run/reboot-required", "state": "touch"}, "become": True}])
    assert (done.returncode, rebooted(sandbox), marks(cluster, node)) == (0, True, (False, [])), done.output
    assert "rebooted, because /run/reboot-required exists" in done.output


def test_a_run_locks_its_machine_only_while_it_lives(maintain, sandbox, cluster, node, tmp_path):
    waiting, over = tmp_path / "waiting", tmp_path / "over"
    wait = {"shell": f"touch {waiting}; until [ -e {over} ]; do sleep 0.1; done", "delegate_to": "localhost"}
    with ThreadPoolExecutor() as pool:
        first = pool.submit(maintain, tasks=[wait])
        try:
            eventually(waiting.exists, timeout=120)
            assert "-e maintain_take_over=true" in maintain().output
            pid = read_note(cluster.get(NODE, node)).holder.pid
            assert f"PPid:\t{os.getpid()}\n" in Path(f"/proc/{pid}/status").read_text()
            os.kill(pid, signal.SIGKILL)
        finally:
            over.touch()
        assert first.result().returncode == -signal.SIGKILL
    assert maintain("-e", "maintain_hand_back=true").returncode == 0
    assert (rebooted(sandbox), marks(cluster, node)) == (False, (False, []))


def test_all_refusals_come_before_any_write_and_name_their_cures(maintain, sandbox, cluster, node, add_pod):
    add_pod("bare", owner=None)
    sandbox.start("ceph-osd")
    role = {"labels": {"node-role.kubernetes.io/control-plane": ""}}
    cluster.patch(NODE, node, {"metadata": {**role, "annotations": {names.KEEP_AWAKE_ANNOTATION: "true"}}})
    cluster.create(NODE, make_node(f"peer-{node}", ready=False, **role))
    try:
        output = maintain().output
    finally:
        cluster.delete(NODE, f"peer-{node}")
    reasons = ("is left as it is", f"peer-{node} is not Ready", "recreate its pods", "(ceph)", "(keep-awake)")
    cures = ("-e maintain_ignore_holds=", "-e maintain_force=")
    assert [words for words in (*reasons, *cures) if words not in output] == [], output
    assert (rebooted(sandbox), marks(cluster, node)) == (False, (False, [names.KEEP_AWAKE_ANNOTATION]))


def test_a_mistyped_module_ends_the_run_before_any_task_or_drain(maintain, cluster, node, tmp_path):
    first = {"command": f"touch {tmp_path}/ran", "tags": ["always"]}
    assert "pingg" in maintain(tasks=[first, {"pingg": None}]).output
    assert ((tmp_path / "ran").exists(), marks(cluster, node)) == (False, (False, []))


def test_a_batch_is_finished_after_a_failure_and_no_other_begins(maintain, sandbox, cluster, node, tmp_path):
    tasks = [{"shell": f"echo ran >>{tmp_path}/log", "tags": ["always"], "delegate_to": "localhost"}]
    done = maintain("-e", "maintain_serial=2", tasks=tasks, target="next,box,last")
    assert (done.returncode != 0, "[last]" in done.output, "box was drained" in done.output) == (True, False, True)
    assert ((tmp_path / "log").read_text(), rebooted(sandbox), marks(cluster, node)) == ("ran\n", False, (False, []))


def test_check_mode_wakes_and_writes_nothing(maintain, cluster, node, tmp_path):
    switch = {"power_on": ["touch", str(tmp_path / "woken")], "status": ["echo", "off"]}
    # This host takes the place of localhost, which keeps the order of the machines.
    flags = ["--check", "-i", "127.0.0.1,"]
    done = maintain(*flags, tasks=[{"ping": None}], ansible_port=free_port(), power_command=switch)
    assert "would be woken and drained, and in the end put back to sleep" in done.output
    assert (done.returncode, (tmp_path / "woken").exists(), marks(cluster, node)) == (0, False, (False, []))


def test_tags_choose_among_the_tasks_as_in_any_playbook(maintain, tmp_path):
    tags = {"wipe": ["never"], "patch": ["patch"], "other": []}
    tasks = [
        {"shell": f"echo {name} >>{tmp_path}/log", "delegate_to": "localhost", "tags": tags[name]} for name in tags
    ]
    done = maintain("--tags", "patch", tasks=tasks)
    assert (done.returncode, "box was drained" in done.output) == (0, True), done.output
    assert (tmp_path / "log").read_text() == "patch\n"


def test_tasks_that_end_the_play_early_are_a_failure(maintain, cluster, node):
    done = maintain(tasks=[{"meta": "end_host"}], target="box,next")
    assert (done.returncode != 0, "fatal: [next]" in done.output) == (True, False), done.output
    assert "end_host" in summarize_maintenance(cluster.get(NODE, node), time.time()).problem
