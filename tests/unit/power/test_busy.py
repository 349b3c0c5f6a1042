"""Host holds, read from a made-up /proc."""

import json
import os

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.plugins.module_utils.power.node import busy
from tests.unit.power.made_up_proc import add_process


def reasons(root, *ignore):
    return [hold.reason for hold in busy.host_holds(ignore, root)]


@pytest.mark.parametrize(
    ("title", "user"),
    [
        ("sshd: ann@pts/0,pts/1", "ann"),
        ("sshd-session: ann@example.net@notty", "ann@example.net"),
        ("sshd: ann", "ann"),
        ("sshd: ann [priv]", None),
        ("sshd: [accepted]", None),
        ("sshd: /usr/sbin/sshd -D [listener] 0 of 10-100 startups", None),
    ],
)
def test_only_a_connection_that_has_logged_in_holds(tmp_path, title, user):
    add_process(tmp_path, 2, "sshd", title)
    assert reasons(tmp_path) == ([f"{user} is connected over SSH"] if user else [])
    assert reasons(tmp_path, "login") == []


def test_the_askers_own_connection_does_not_hold(tmp_path):
    add_process(tmp_path, os.getpid() + 1, "sshd", "sshd: ann@notty")
    add_process(tmp_path, os.getpid(), "odd) name", parent=os.getpid() + 1)
    assert reasons(tmp_path) == []


def test_only_gpu_compute_outside_pods_holds(tmp_path):
    add_process(tmp_path, 2, "train", device="/dev/nvidia-uvm")
    add_process(tmp_path, 3, "pod", device="/dev/nvidia-uvm", cgroup="kubepods.slice/pod1")
    add_process(tmp_path, 4, "nvidia-persiste", device="/dev/nvidia-uvm")
    add_process(tmp_path, 5, "Xorg", device="/dev/dri/renderD128", usage="drm-engine-compute:\t0 ns\n")
    add_process(tmp_path, 6, "infer", device="/dev/dri/renderD128", usage="drm-engine-compute:\t9 ns\n")
    assert [reason.split()[0] for reason in reasons(tmp_path)] == ["train", "infer"]


def test_what_hangs_on_a_dead_gpu_holds_only_if_it_is_somebodys_work(tmp_path):
    for pid, name in enumerate(["nvidia-smi", "killed", "train"], 2):
        add_process(tmp_path, pid, name, device="/dev/nvidia-uvm")
        # The real read would block. This one fails.
        (tmp_path / f"proc/{pid}/cmdline").unlink()
        (tmp_path / f"proc/{pid}/cmdline").mkdir()
    (tmp_path / "proc/3/status").write_text("SigPnd:\t0000000000000000\nShdPnd:\t0000000000000100\n")
    (tmp_path / "proc/4/status").write_text("SigPnd:\t0000000000000000\nShdPnd:\t0000000000004000\n")
    assert reasons(tmp_path) == ["train (pid 4) uses a GPU outside any pod"]
    assert busy.control_plane_program(tmp_path) is None


def test_host_services_of_storage_and_the_control_plane_are_seen(tmp_path):
    add_process(tmp_path, 2, "ceph-osd")
    add_process(tmp_path, 3, "etcd", cgroup="kubepods/pod1")
    assert reasons(tmp_path) == ["it runs a Ceph OSD"]
    assert busy.control_plane_program(tmp_path) is None
    add_process(tmp_path, 4, "etcd")
    assert busy.control_plane_program(tmp_path) == "etcd"


@pytest.mark.parametrize(
    ("name", "title", "kinds"),
    [
        ("ceph-mon", "/usr/bin/ceph-mon -n mon.a", ["ceph"]),
        ("ceph-mgr", "", ["ceph"]),
        ("ceph-mds", "", ["ceph"]),
        ("notif-worker0", "/usr/bin/radosgw -f", ["ceph"]),
        ("corosync", "", ["quorum"]),
        ("glusterd", "", ["quorum"]),
        ("ceph-crash", "/usr/bin/python3 /usr/bin/ceph-crash", []),
        ("ceph-fuse", "", []),
        ("tail", "tail -f /var/log/ceph/ceph-mon", []),
    ],
)
def test_daemons_that_others_depend_on_hold_and_clients_do_not(tmp_path, name, title, kinds):
    add_process(tmp_path, 2, name, title, cgroup="system.slice/libpod-1.scope")
    assert [hold.kind for hold in busy.host_holds((), tmp_path)] == kinds
    assert reasons(tmp_path, *kinds) == []


@pytest.fixture
def logind(tmp_path):
    for folder in ("run/systemd/seats", "run/dbus/system_bus_socket"):
        (tmp_path / folder).mkdir(parents=True)
    return tmp_path


def test_people_and_blocking_inhibitors_hold(logind, monkeypatch):
    sessions = {
        "ann": "Class=user\nType=tty\nTTY=tty1\nService=login\nState=active",
        "gdm": "Class=greeter\nType=wayland\nState=active",
        "job": "Class=user\nType=unspecified\nService=cron\nState=active",
        "ours": "Class=user\nType=tty\nService=sshd\nState=active",
    }
    inhibitors = [
        ["shutdown", "kubelet", "pods", "delay"],
        ["sleep", "a", "b", "block"],
        ["idle:shutdown", "apt", "upgrade", "block"],
    ]
    lists = {"ListSessions": [[name, 0, name] for name in sessions], "ListInhibitors": inhibitors}
    monkeypatch.setattr(busy, "run", lambda words: sessions.get(words[-1]) or json.dumps({"data": [lists[words[-1]]]}))
    assert reasons(logind) == ["ann is logged in on tty1", "apt blocks shutdown: upgrade"]


def test_no_answer_from_logind_holds(logind, monkeypatch):
    def fail(words):
        raise MetalwakeError("timed out")

    monkeypatch.setattr(busy, "run", fail)
    assert [hold.kind for hold in busy.host_holds((), logind)] == ["login", "inhibitor"]
