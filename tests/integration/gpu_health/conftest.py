import os
import subprocess
import sys

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import NODE
from lab.host import CHECKOUT
from lab.samples import make_node
from tests.nvml_support import nvml, nvml_build  # noqa: F401

SERVICE = "ansible_collections.metalwake.k8s.services.gpu_health"


@pytest.fixture
def start():
    """Starts a program, and ends it with the test."""
    processes = []

    def start_one(*command, **options):
        processes.append(subprocess.Popen(list(map(str, command)), cwd=CHECKOUT, **options))
        return processes[-1]

    yield start_one
    for process in processes:
        process.terminate()
    for process in processes:
        process.wait(60)


class Daemon:
    """`metalwake-gpu-health` on the NVML stand-in, with a pipe for a kernel log."""

    def __init__(self, folder, start):
        self.folder = folder
        self.verdicts = folder / "v"
        self.socket = self.verdicts / "monitor.sock"
        self.pause_file = folder / "paused"
        self.command = [sys.executable, "-m", f"{SERVICE}.main", f"--verdict-dir={self.verdicts}"]
        self._start = start
        os.mkfifo(folder / "kmsg")
        self.kernel_log = os.open(folder / "kmsg", os.O_RDWR)
        (folder / "expected").write_text('{"format": 1, "gpus": 1}')

    def start(self, *arguments, **options):
        files = {"socket": self.socket, "kernel-log": "kmsg", "pause-file": self.pause_file, "expectations": "expected"}
        # With the real /sys, this machine's own GPUs would be judged too.
        paths = [f"--{name}={self.folder / path}" for name, path in {**files, "sys": "sys"}.items()]
        self.process = self._start(*self.command, *paths, "--interval=0.1", *arguments, **options)

    def clear(self, *arguments):
        return subprocess.run([*self.command, "clear", *arguments], capture_output=True, text=True, check=False)


@pytest.fixture
def daemon(nvml, tmp_path_factory, start):  # noqa: F811
    # A socket's path must be short.
    daemon = Daemon(tmp_path_factory.mktemp("d"), start)
    yield daemon
    os.close(daemon.kernel_log)


@pytest.fixture
def node(cluster, namespace):
    name = f"gpu-{namespace}"
    cluster.create(NODE, make_node(name, taints=[{"key": "theirs", "effect": "NoSchedule"}]))
    yield name
    cluster.delete(NODE, name)
