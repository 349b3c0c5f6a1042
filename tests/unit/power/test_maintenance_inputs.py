"""What a maintenance decides before it touches a machine: the tasks file, the order, and whether to reboot."""

import os
import time

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils import names
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.plugins.module_utils.power.node.reboot_required import reboot_reason
from ansible_collections.metalwake.k8s.plugins.plugin_utils.forms import Unfit
from ansible_collections.metalwake.k8s.plugins.plugin_utils.matching import Host
from ansible_collections.metalwake.k8s.plugins.plugin_utils.power.maintenance_order import batches
from ansible_collections.metalwake.k8s.plugins.plugin_utils.tasks_file import tasks_file
from lab.host import CHECKOUT, write


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "cannot be read"),
        ("", "no list of tasks"),
        ("name: one\nping:\n", "no list of tasks"),
        ("- hosts: all\n  tasks: []\n", "is a playbook"),
        ("- ping:\n- shell: a: hunter2\n", "not YAML, at line 2.$"),
    ],
)
def test_a_file_that_holds_no_tasks_is_refused(tmp_path, content, words):
    if content is not None:
        (tmp_path / "tasks.yml").write_text(content)
    with pytest.raises(Unfit, match=words):
        tasks_file(str(tmp_path / "tasks.yml"))


def test_the_examples_and_files_with_ansibles_tags_pass(tmp_path):
    (tmp_path / "tasks.yml").write_bytes(b"\xef\xbb\xbf---\r\n- debug:\r\n    msg: !unsafe '{{'\r\n")
    files = [str(path) for path in (tmp_path / "tasks.yml", *(CHECKOUT / "examples/maintenance").iterdir())]
    assert list(map(tasks_file, files)) == files


def test_unfinished_machines_come_first_and_control_plane_hosts_go_alone():
    nodes = {
        "labelled": {"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}},
        "failed": {"metadata": {"annotations": {names.MAINTENANCE_ANNOTATION: "{}"}}},
    }
    hosts = [
        Host(name, variable={"group_names": ["etcd"] if name == "grouped" else []}.get)
        for name in ("c", "labelled", "b", "failed", "grouped", "a")
    ]
    planned = batches(hosts, lambda host: nodes.get(host.name), 2)
    assert planned == [["failed"], ["labelled"], ["grouped"], ["c", "b"], ["a"]]


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Only the programs that the test writes are on the PATH."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/env").symlink_to("/usr/bin/env")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))

    def install(name, output, status):
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\necho '{output}'\nexit {status}\n")
        (tmp_path / "bin" / name).chmod(0o755)

    return install


def test_dnfs_status_counts_only_with_its_words(tmp_path, program):
    with pytest.raises(MetalwakeError, match="Have a task create /run/reboot-required"):
        reboot_reason(tmp_path)
    program("dnf", "No such command: needs-restarting.", 1)
    with pytest.raises(MetalwakeError, match="dnf-plugins-core"):
        reboot_reason(tmp_path)
    program("dnf", "Reboot is required to fully utilize these updates.", 1)
    assert "needs-restarting" in reboot_reason(tmp_path)
    program("dnf", "Reboot should not be necessary.", 0)
    assert reboot_reason(tmp_path) == ""


def test_debian_needs_a_reboot_for_a_new_kernel_a_new_driver_or_the_flag(tmp_path, program):
    write(tmp_path / "etc/debian_version", "12\n")
    write(tmp_path / "boot/vmlinuz-6.1.0-9", "")
    os.utime(tmp_path / "boot/vmlinuz-6.1.0-9", (0, 0))
    write(tmp_path / "proc/stat", f"cpu 1\nbtime {time.time() - 100:.0f}\n")
    assert "vmlinuz-6.1.0-9" in reboot_reason(tmp_path)
    write(tmp_path / "proc/stat", f"cpu 1\nbtime {time.time() + 100:.0f}\n")
    assert reboot_reason(tmp_path) == ""
    program("nvidia-smi", "Failed to initialize NVML: Driver/library version mismatch", 18)
    assert "NVIDIA" in reboot_reason(tmp_path)
    write(tmp_path / "run/reboot-required", "")
    assert reboot_reason(tmp_path) == "/run/reboot-required exists"
