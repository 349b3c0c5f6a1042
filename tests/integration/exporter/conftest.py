import os
import re
import subprocess
import sys
from contextlib import ExitStack

import pytest

from lab.host import eventually
from lab.stand_ins.drm import Host
from lab.stand_ins.pod_resources import Kubelet
from tests.exporter_support import Metrics, get
from tests.nvml_support import nvml, nvml_build  # noqa: F401


@pytest.fixture
def spawn():
    """Starts a process that ends with the test."""
    with ExitStack() as stack:

        def start(*command, **options):
            process = stack.enter_context(subprocess.Popen([*map(str, command)], **options))
            stack.callback(process.terminate)
            return process

        yield start


def service_command(name):
    return sys.executable, "-m", f"ansible_collections.metalwake.k8s.services.exporter.{name}"


class Exporter:
    def __init__(self, process, log):
        self.process, self.log = process, log
        self.address = "127.0.0.1:" + eventually(lambda: re.search(r"port (\d+)", log.read_text()), interval=0.02)[1]

    def scrape(self):
        return Metrics(get(f"http://{self.address}/metrics"))

    def until(self, name="nvidia_gpu_exporter_collection_success", values=(1,), **labels):
        """The first scrape in which the series of this name and labels have these values."""

        def probe():
            metrics = self.scrape()
            return metrics.values(name, **labels) == list(values) and metrics

        return eventually(probe, interval=0.02)


@pytest.fixture
def exporter(nvml, spawn, tmp_path):  # noqa: F811
    def start(*flags, hostname="node-a", **environment):
        log = tmp_path / f"{hostname}.log"
        usual = ["--host=127.0.0.1", "--port=0", "--interval=100ms", "--timeout=30", f"--pause-file={tmp_path}/paused"]
        with log.open("w") as output:
            env = {**os.environ, "NODE_NAME": hostname, **environment}
            return Exporter(spawn(*service_command("main"), *usual, *flags, stderr=output, env=env), log)

    return start


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path / "host")


@pytest.fixture
def kubelet(spawn, tmp_path_factory):
    """A kubelet with the real helper asking it."""
    kubelet = Kubelet(tmp_path_factory.mktemp("kubelet"))
    kubelet.start()
    spawn(*service_command("pod_resources"), f"--socket={kubelet.socket}", kubelet.flag, "--interval=0.1")
    yield kubelet
    kubelet.stop()
