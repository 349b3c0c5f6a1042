"""A real sshd on loopback, with processes and system folders of its own. Its power-off and reboot make files."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import NODE, POD
from ansible_collections.metalwake.k8s.plugins.module_utils.power.config import PowerConfig, Ssh, dump_config
from ansible_collections.metalwake.k8s.plugins.module_utils.power.control import PowerControl
from ansible_collections.metalwake.k8s.plugins.module_utils.power.lan import accepts_connections
from ansible_collections.metalwake.k8s.plugins.module_utils.power.secrets import secrets_in
from lab import packages
from lab.errors import Unavailable
from lab.host import eventually, free_port
from lab.rack import Rack
from lab.samples import make_node

BMC_PASSWORD = "bmc-password"

_BOOT = """
set -e
mount -t tmpfs tmpfs /run
for folder in etc opt usr/local/bin var/lib; do
    mkdir -p /run/$folder/upper /run/$folder/work
    mount -t overlay overlay -o lowerdir=/$folder,upperdir=/run/$folder/upper,workdir=/run/$folder/work /$folder
done
if [ -e /usr/bin/systemctl ]; then mount --bind /usr/bin/false /usr/bin/systemctl; fi
mount -t tmpfs tmpfs /var/log
mount --bind "$1/boot_id" /proc/sys/kernel/random/boot_id
cp "$1/machine-id" /etc/machine-id
rm -f /etc/ssh/ssh_host_*
ssh-keygen -q -t ed25519 -N "" -f /etc/ssh/ssh_host_ed25519_key
echo "127.0.0.1 $(hostname)" >>/etc/hosts
useradd --create-home --home-dir /run/admin --password "*" --shell /bin/sh admin1
echo "admin1 ALL=(ALL) NOPASSWD: ALL" >/etc/sudoers.d/admin1
install -d -o admin1 -m 700 /run/admin/.ssh
install -o admin1 -m 600 "$1/login.pub" /run/admin/.ssh/authorized_keys
mkdir /run/sshd
/usr/sbin/sshd -D -e -f /dev/null -o ListenAddress=127.0.0.1:$2 -o PermitRootLogin=no -o UsePAM=no \
    -o "Subsystem sftp internal-sftp"
"""


def _make_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", path], check=True)


class Sandbox:
    user = "admin1"

    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        self.machine_id = uuid.uuid4().hex
        self.off_mark = folder / "powered-off"
        self.power_off_command = ["touch", str(self.off_mark)]
        self.reboot_mark = folder / "rebooted"
        self.reboot_command = ["touch", str(self.reboot_mark)]
        self.boot_id = str(uuid.uuid4())
        _make_key(folder / "login")
        _make_key(folder / "power-key")
        (folder / "machine-id").write_text(f"{self.machine_id}\n")
        (folder / "boot_id").write_text(f"{self.boot_id}\n")
        isolate = ["unshare", "--mount", "--cgroup", "--pid", "--fork", "--kill-child", "--mount-proc"]
        self.process = subprocess.Popen([*isolate, "sh", "-c", _BOOT, "boot", folder, str(self.port)])
        eventually(lambda: self.process.poll() is not None or accepts_connections("127.0.0.1", self.port))
        assert self.process.poll() is None
        self.ssh_options = f"-F none -o UserKnownHostsFile={folder}/known_hosts -o StrictHostKeyChecking=accept-new"

    def path(self, name):
        return Path(f"/proc/{self.process.pid}/root{name}")

    def inside(self, *command):
        spaces = f"/proc/{self.process.pid}/ns"
        return [
            "nsenter",
            f"--mount={spaces}/mnt",
            f"--cgroup={spaces}/cgroup",
            f"--pid={spaces}/pid_for_children",
            *command,
        ]

    def start(self, name):
        """Leave an idle process of this name running in there."""
        program = shutil.copy("/bin/sh", self.folder / name)
        subprocess.run(self.inside(program, "-c", "(sleep 600; :) &"), check=True)

    def ssh(self, key, *arguments):
        login = ["-o", "IdentitiesOnly=yes", "-i", self.folder / key, "-p", str(self.port), f"{self.user}@127.0.0.1"]
        return ["ssh", *self.ssh_options.split(), *login, *arguments]

    def enrolment(self, function, *, check_mode=False, python=sys.executable, **arguments):
        """Call a function of `enrolment.py` in there as root. Returns its result and the changes.

        `python` is what the installed programs run on.
        """
        program = (
            f"import json, sys; sys.executable = {python!r}\n"
            "from ansible_collections.metalwake.k8s.plugins.module_utils.power.node import enrolment\n"
            f"files = enrolment.Files(check_mode={check_mode})\n"
            f"print(json.dumps([enrolment.{function}(files, **{arguments!r}), files.changes]))"
        )
        environment = {**os.environ, "SUDO_USER": self.user}
        return json.loads(subprocess.check_output(self.inside(sys.executable, "-c", program), env=environment))

    def enrol(self, **overrides):
        key = (self.folder / "power-key.pub").read_text().strip()
        usual = {"public_key": key, "user": "", "macs": [], "needs_card": False}
        return self.enrolment("enrol", **{**usual, "power_off_command": self.power_off_command, **overrides})


@pytest.fixture
def sandbox(tmp_path):
    if os.geteuid():
        raise Unavailable("An sshd in namespaces of its own needs root.")
    packages.require("openssh-server", "openssh-client", "sudo", "python3")
    box = Sandbox(tmp_path)
    yield box
    box.process.kill()
    box.process.wait()


@pytest.fixture
def power(sandbox):
    record = sandbox.enrol()[0]

    def make(ssh=None, **config):
        usual = {"host": "127.0.0.1", "port": sandbox.port, "key_file": "power-key", "host_keys": record["host_keys"]}
        section = Ssh(user=record["user"], **{**usual, **(ssh or {})})
        return PowerControl(PowerConfig(ssh=section, **config), secrets_in(sandbox.folder))

    return make


@pytest.fixture
def node(cluster, namespace):
    """The name of a Ready Node. No kubelet stands behind it."""
    name = f"power-{namespace}"
    cluster.create(NODE, make_node(name))
    yield name
    for pod in cluster.list(POD, namespace):
        cluster.request("DELETE", POD.path(pod["metadata"]["name"], namespace), body={"gracePeriodSeconds": 0})
    cluster.delete(NODE, name)


@pytest.fixture
def add_pod(cluster, namespace, node):
    def add(name, *, owner="ReplicaSet", phase="Running", labels=None, annotations=None, **spec):
        owners = [{"apiVersion": "apps/v1", "kind": owner, "name": name, "uid": str(uuid.uuid4()), "controller": True}]
        metadata = {"name": name, "labels": labels, "annotations": annotations, "ownerReferences": owner and owners}
        usual = {"nodeName": node, "terminationGracePeriodSeconds": 0, "containers": [{"name": "c", "image": "none"}]}
        cluster.create(POD, {"metadata": metadata, "spec": {**usual, **spec}}, namespace)
        status = {"phase": phase, "conditions": [{"type": "Ready", "status": "True"}]}
        cluster.patch(POD, name, {"status": status}, namespace, subresource="status")

    return add


@pytest.fixture
def budget(cluster, namespace):
    """`budget(n)` lets n pods labelled `app=guarded` go. No controller runs here, so the status is written too."""
    path = f"/apis/policy/v1/namespaces/{namespace}/poddisruptionbudgets"
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "guarded"}}}
    cluster.request("POST", path, body={"metadata": {"name": "budget"}, "spec": spec})

    def allow(count):
        status = {
            "observedGeneration": 1,
            "disruptionsAllowed": count,
            "currentHealthy": 1 + count,
            "desiredHealthy": 1,
        }
        body = {"status": {**status, "expectedPods": 2}}
        cluster.request("PATCH", f"{path}/budget/status", body=body, content_type="application/merge-patch+json")

    allow(0)
    return allow


@pytest.fixture
def run(ansible, sandbox, cluster, control_plane, node, tmp_path):
    """Run a module for the sandbox, with more flags and host variables."""
    identity = {"machineID": sandbox.machine_id, "systemUUID": ""}
    cluster.patch(NODE, node, {"status": {"nodeInfo": identity}}, subresource="status")
    mark = str(sandbox.off_mark)
    host = {
        "ansible_host": "127.0.0.1",
        "ansible_port": sandbox.port,
        "ansible_user": sandbox.user,
        "ansible_private_key_file": str(tmp_path / "login"),
        "ansible_ssh_args": sandbox.ssh_options,
        "ansible_python_interpreter": "/usr/bin/python3",
        "metalwake_kubeconfig": str(control_plane.kubeconfig),
        "metalwake_node_name": node,
        "power_off_command": sandbox.power_off_command,
        "power_reboot_command": sandbox.reboot_command,
        "power_command": {
            "power_on": ["rm", "-f", mark],
            "status": ["sh", "-c", '[ -e "$0" ] && echo off || echo on', mark],
        },
    }

    def call(module, arguments="", *flags, **variables):
        inventory = tmp_path / "inventory.json"
        inventory.write_text(json.dumps({"all": {"hosts": {"box": {**host, **variables}}}}))
        done = ansible("box", "-vvv", "-i", inventory, "-m", module, "-a", arguments, *flags)
        assert BMC_PASSWORD not in done.output
        return {**done.result(), "failed": bool(done.returncode)}

    return call


@pytest.fixture
def cycle_by_service(cluster, control_plane):
    """Have the autoscaler's process power a machine off and on, with this `power` section."""

    def cycle(power):
        machine = rack.add(on=True)
        if power.system_uuid:
            identity = {"status": {"nodeInfo": {"systemUUID": power.system_uuid}}}
            cluster.patch(NODE, machine.name, identity, subresource="status")
        machine.taint()
        (rack.folder / "password").write_text(BMC_PASSWORD)
        rack.configure(nodes=[{"hostname": machine.name, "power": dump_config(power)}])
        rack.start()
        rack.delete(machine)
        machine.reach("asleep")
        rack.increase()
        eventually(PowerControl(power, lambda name: BMC_PASSWORD).switch_state)
        rack.stop_programs()
        assert BMC_PASSWORD not in rack.log("service")

    # A Unix socket's path must be short.
    with tempfile.TemporaryDirectory() as folder:
        rack = Rack(cluster, Path(folder), control_plane.kubeconfig)
        yield cycle
        rack.close()
