"""Which processes outside pods are people's work, read from a made-up /proc in made-up time."""

import os
import pwd
import shutil
import time

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.power.node import accounts
from ansible_collections.metalwake.k8s.plugins.module_utils.power.node.guard import lasting_holds
from ansible_collections.metalwake.k8s.plugins.module_utils.power.node.work_rules import WorkRules
from tests.unit.power.made_up_proc import add_process

ANN, GDM = 1000, 120
ACCOUNTS = {0: ("root", "/bin/bash"), ANN: ("ann", "/bin/bash"), GDM: ("gdm", "/bin/false")}
SESSION = "user.slice/user-1000.slice/session-4.scope"
MANAGER = "user.slice/user-1000.slice/user@1000.service"
SERVICE = f"{MANAGER}/app.slice/sync.service"
EDITOR = "/home/ann/.vscode-server/bin/abc/node"
CORE = os.sysconf("SC_CLK_TCK")


class Host:
    def __init__(self, root):
        self.root, self.now = root, 0
        self.as_time_passes = lambda: None
        self.add(1, "/sbin/init", name="systemd", parent=0, cgroup="init.scope", uid=0)
        for name in ("run/user/1000/systemd/transient/train.service", "run/systemd/transient/copy.service"):
            self.touch(name)
        self.touch("run/user/1000/systemd/transient/dbus-:1.2-org.a11y@0.service")
        self.touch("var/lib/systemd/linger/ann")

    def touch(self, name):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).touch()

    def add(self, pid, title, *, name="", cgroup=SESSION, uid=ANN, **details):
        name = name or title.split(" ")[0].rpartition("/")[2].lstrip("-")[:15]
        add_process(self.root, pid, name, title, cgroup=cgroup, uid=uid, **details)

    def end(self, pid):
        shutil.rmtree(self.root / f"proc/{pid}")

    def burn(self, pid, title, cores, **details):
        before = self.as_time_passes
        self.as_time_passes = lambda: (before(), self.add(pid, title, ticks=int(self.now * cores * CORE), **details))
        self.as_time_passes()

    def sleep(self, seconds):
        self.now += seconds
        self.as_time_passes()

    def holds(self, *ignore, **rules):
        return [f"{hold.kind}: {hold.reason}" for hold in lasting_holds(ignore, WorkRules(**rules), self.root)]


@pytest.fixture
def host(tmp_path, monkeypatch):
    made = Host(tmp_path)
    known = {uid: pwd.struct_passwd((name, "x", uid, uid, "", "/", shell)) for uid, (name, shell) in ACCOUNTS.items()}
    monkeypatch.setattr(accounts, "_account", known.get)
    monkeypatch.setattr(os, "getpid", lambda: 9999)
    monkeypatch.setattr(time, "sleep", made.sleep)
    monkeypatch.setattr(time, "monotonic", lambda: made.now)
    return made


def job(user, command, pid=2):
    return [f"job: {user} runs {command} (pid {pid}) outside Kubernetes"]


@pytest.mark.parametrize(
    ("user", "details"),
    [
        ("ann", {}),
        ("ann", {"state": "T"}),
        ("ann", {"uid": 0}),
        ("ann", {"cgroup": f"4:cpu,cpuacct:/user.slice\n1:name=systemd:/{SESSION}\n"}),
        ("ann", {"cgroup": f"{MANAGER}/app.slice/train.service"}),
        ("ann", {"cgroup": f"{MANAGER}/app.slice/run-r1.scope"}),
        ("ann", {"cgroup": f"{MANAGER}/tmux-spawn-1.scope"}),
        ("ann", {"cgroup": SERVICE, "tty": 34816}),
        ("ann", {"cgroup": "system.slice/ssh.service"}),
        ("ann", {"cgroup": "system.slice/ssh.service", "uid": 0, "login": ANN}),
        ("ann", {"cgroup": "system.slice/cron.service"}),
        ("ann", {"cgroup": "system.slice/slurmstepd.scope/job_7/step_0"}),
        ("root", {"cgroup": "system.slice/atd.service", "uid": 0, "login": 0}),
        ("root", {"cgroup": "system.slice/copy.service", "uid": 0}),
        ("root", {"cgroup": "system.slice/system-sshd.slice/sshd@1-a.service", "uid": 0}),
        ("root", {"cgroup": "user.slice/user-0.slice/session-1.scope", "uid": 0}),
        ("user 7001", {"cgroup": "user.slice/user-7001.slice/session-1.scope", "uid": 7001}),
    ],
)
def test_what_a_person_started_holds_even_while_it_waits(host, user, details):
    host.add(2, "sleep 3600", **details)
    assert host.holds() == job(user, "sleep")
    assert host.holds("job") == host.holds(ignore_users=[user]) == host.holds(ignore_commands=["sl*"]) == []


@pytest.mark.parametrize(
    ("title", "details"),
    [
        ("-bash", {"tty": 34816}),
        ("/bin/bash --init-file /home/ann/init.sh", {"tty": 34816}),
        ("tmux new -d", {"name": "tmux: server"}),
        ("ssh-agent -s", {}),
        ("gpg-agent --daemon", {}),
        ("dbus-daemon --session", {}),
        ("ssh: /tmp/control [mux]", {"name": "ssh"}),
        ("/usr/bin/python3 /tmp/ansible-tmp-1/async_wrapper.py 1 2", {}),
        ("sshfs box: mnt", {"device": "/dev/fuse"}),
        ("train", {"state": "Z"}),
        ("nvidia-smi", {"state": "D"}),
        (f"{EDITOR} server-main.js", {}),
        ("systemd --user", {"cgroup": f"{MANAGER}/init.scope"}),
        ("pipewire", {"cgroup": f"{MANAGER}/pipewire.service"}),
        ("syncthing", {"cgroup": SERVICE}),
        ("registryd", {"cgroup": f"{MANAGER}/app.slice/dbus-:1.2-org.a11y@0.service"}),
        ("gnome-shell", {"cgroup": "user.slice/user-120.slice/session-c1.scope", "uid": GDM, "tty": 1025}),
        ("Xorg", {"cgroup": "system.slice/lightdm.service", "uid": 0, "tty": 1031}),
        ("ollama serve", {"cgroup": "system.slice/ollama.service"}),
        ("logrotate", {"cgroup": "system.slice/cron.service", "uid": 0, "login": 0}),
        ("tailscaled", {"cgroup": "system.slice/tailscaled.service", "uid": 0}),
        ("k3s-agent", {"uid": 0}),
        ("slurmctld", {"cgroup": "system.slice/slurmctld.service"}),
        ("/usr/lib/ubuntu-release-upgrader/check-new-release -q", {"uid": 0}),
        ("grafana", {"cgroup": "docker/abc", "tty": 34816}),
        ("train", {"cgroup": "kubepods.slice/kubepods-pod1.slice/cri-containerd-1.scope", "login": ANN}),
        ("train", {"cgroup": "3:cpu:/kubepods/pod1/abc\n1:name=systemd:/kubepods/pod1/abc\n0::/\n"}),
    ],
)
def test_what_is_idle_or_the_systems_does_not_hold(host, title, details):
    host.add(2, title, **details)
    assert host.holds() == []


def test_a_machine_that_is_a_container_inherits_no_login(host):
    host.add(1, "/sbin/init", name="systemd", parent=0, cgroup="init.scope", uid=0, login=ANN)
    host.add(2, "chronyd", cgroup="system.slice/chrony.service", uid=0, login=ANN)
    host.add(3, "sleep 1", cgroup=f"../../{SESSION}", uid=0, login=ANN)
    assert host.holds() == []


def test_our_own_login_and_another_guard_do_not_hold_but_a_job_of_that_login_does(host):
    for first, guard in ((10, 9999), (20, 30)):
        host.add(first, "sshd: ann@notty", name="sshd")
        host.add(first + 1, "sh -c sudo", parent=first)
        host.add(guard, "/usr/bin/python3 -I /opt/metalwake/guard", parent=first + 1, uid=0)
    assert host.holds() == []
    host.add(2, "rsync -a a b", parent=10)
    assert host.holds() == job("ann", "rsync")


def test_a_job_is_named_by_what_the_user_typed(host):
    host.add(2, "tmux", name="tmux: server")
    host.add(3, "-bash", parent=2, tty=1)
    host.add(4, "sh -c sudo", parent=3, tty=1)
    host.add(5, "sudo -i", parent=4, tty=1)
    host.add(6, "-bash", parent=5, tty=1)
    assert host.holds() == []
    host.add(7, "timeout 9h bash steps.sh", parent=6, tty=1)
    host.add(8, "bash /home/ann/steps.sh", parent=7, tty=1)
    host.add(9, "sleep 60", parent=8, tty=1)
    assert host.holds() == job("ann", "bash steps.sh", 8)
    assert host.holds(ignore_commands=["sleep"]) == job("ann", "bash steps.sh", 8)
    assert host.holds(ignore_commands=["steps.sh"]) == []


def test_an_editors_server_holds_for_a_command_in_its_terminal(host):
    host.add(2, f"{EDITOR} server-main.js")
    host.add(3, "gopls", parent=2)
    host.add(4, "bash", parent=2, tty=1)
    assert host.holds() == []
    host.add(5, "make", parent=4, tty=1)
    assert host.holds() == job("ann", "make", 5)


@pytest.mark.parametrize(
    ("title", "shown"),
    [
        ("python3 -u /home/ann/train.py --token=s3cret", "python3 train.py"),
        ("python3 -m torch.distributed.run s3cret", "python3 torch.distributed.run"),
        ("python3 -c s3cret.py", "python3"),
        ("bash -lc s3cret.sh", "bash"),
        ("mysql -ps3cret", "mysql"),
        ("gdmfit s3cret", "gdmfit"),
        ("curl https://ann:s3cret@example.net/a.py", "curl"),
        ("/opt/a-very-long-program-name s3cret", "a-very-long-program-name"),
        ("a\x1b[2J\nb\udcff", "a [2J b\ufffd"),
    ],
)
def test_a_reason_shows_no_arguments_and_only_printable_text(host, title, shown):
    host.add(2, title)
    assert host.holds() == job("ann", shown)


def test_many_jobs_make_few_reasons(host):
    for pid in range(2, 42):
        host.add(pid, "worker")
    assert host.holds()[2:] == [*job("ann", "worker", 4), "job: and 37 more"]


def test_a_command_that_ends_at_once_does_not_hold(host):
    host.add(2, "git status")
    host.as_time_passes = lambda: host.now > 0.5 and host.add(2, "git", state="Z")
    assert host.holds() == []


def test_a_lingering_service_holds_while_it_computes_or_moves_data(host):
    busy = ["job: ann runs sync (pid 2), a service that is busy"]
    host.add(2, "sync", cgroup=SERVICE)
    host.as_time_passes = lambda: host.add(2, "sync", cgroup=SERVICE, moved=10**7 * (host.now > 3))
    assert host.holds() == busy
    assert host.holds() == []
    host.burn(2, "sync", 0.1, cgroup=SERVICE)
    assert host.holds() == busy
    (host.root / "var/lib/systemd/linger/ann").unlink()
    assert host.holds() == []


def test_load_holds_when_it_lasts_and_reaches_the_limit(host):
    host.burn(2, "ffmpeg", 0.4, cgroup="docker/abc", uid=0)
    assert host.holds() == []
    host.burn(3, "zstd", 0.2, cgroup="system.slice/backup.service", uid=0)
    assert host.holds() == [
        "load: root runs ffmpeg (pid 2), which keeps the CPU busy",
        "load: root runs zstd (pid 3), which keeps the CPU busy",
    ]
    assert host.holds("load") == host.holds(load_cores=1) == host.holds(ignore_commands=["ffmpeg"]) == []


def test_a_burst_is_no_load_and_nor_is_the_past_of_a_child_that_ends(host):
    service = {"cgroup": "system.slice/backup.service", "uid": 0}
    host.add(2, "backup", **service)
    host.add(3, "zstd", parent=2, ticks=900 * CORE, **service)

    def finish():
        host.add(2, "backup", reaped=901 * CORE, **service)
        host.end(3)
        host.as_time_passes = lambda: None

    host.as_time_passes = finish
    assert host.holds() == []


def test_many_short_commands_add_up_to_a_load(host):
    service = {"cgroup": "system.slice/build.service", "uid": 0}
    host.as_time_passes = lambda: host.add(2, "make", reaped=int(host.now * CORE), **service)
    host.as_time_passes()
    assert host.holds() == ["load: root runs make (pid 2), which keeps the CPU busy"]


def test_pods_the_kernel_kubernetes_and_quiet_daemons_are_no_load_and_are_not_waited_for(host):
    host.burn(2, "train", 8, cgroup="kubepods/pod1")
    host.burn(3, "kswapd0", 1, cgroup="", uid=0, flags=0x200000)
    host.burn(4, "tracker-miner-f", 1, cgroup=f"{MANAGER}/background.slice/tracker.service")
    for pid, name in enumerate(("kubelet", "containerd-shim-runc-v2", "k3s-agent"), 5):
        host.burn(pid, name, 1, cgroup=f"system.slice/{name}.service", uid=0)
    for pid in range(10, 30):
        host.burn(pid, "exporter", 0.04, cgroup=f"system.slice/{pid}.service", uid=0)
    assert host.holds() == []
    assert host.now < 1


def test_a_busy_job_is_load_where_jobs_do_not_count(host):
    host.burn(2, "train", 4)
    assert host.holds() == job("ann", "train")
    assert host.holds("job") == ["load: ann runs train (pid 2), which keeps the CPU busy"]
