"""The exporter and its helper as their pod runs them, beside a stand-in kubelet."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from ansible_collections.metalwake.k8s.services import exporter
from benchmarks.figure import Figure
from benchmarks.gpus import PROCESSES
from benchmarks.probes import family_of, mebibytes, proc_field, running
from lab.host import eventually, free_port, run
from lab.stand_ins.pod_resources import Kubelet


def get(port: int) -> bytes:
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("GET", "/metrics")
        return connection.getresponse().read()


def full_page(port: int) -> bytes | None:
    with suppress(ConnectionRefusedError):
        page = get(port)
        if page.count(b'pid="') >= PROCESSES and b'"job-0"' in page:
            return page
    return None


def _unshared_mebibytes(pids: list[int]) -> float:
    """PSS falls with each other Python on the machine. This counts a mapped file whole, and once."""
    files: dict[str, int] = {}
    for pid in pids:
        for mapping in re.split(r"\n(?=[0-9a-f]+-)", Path(f"/proc/{pid}/smaps").read_text()):
            part = mapping.partition("\n")[0].partition(" ")[2]
            files[part] = max(files.get(part, 0), proc_field(mapping, "Rss") - proc_field(mapping, "Anonymous"))
    return sum(files.values()) / 1024 + sum(mebibytes(pid, "smaps_rollup", "Anonymous") for pid in pids)


@dataclass(frozen=True)
class ExporterPod:
    port: int
    programs: list[int]

    def page(self) -> bytes:
        return eventually(lambda: full_page(self.port))

    def memory(self, what: str, at_most: float) -> list[Figure]:
        pids = [pid for program in self.programs for pid in family_of(program)]
        total = sum(mebibytes(pid, "smaps_rollup", "Pss") for pid in pids)
        return [
            Figure(f"PSS of {len(pids)} processes, {what}", total, "MiB", at_most=at_most),
            Figure(
                "the same if no other program shared their files", _unshared_mebibytes(pids), "MiB", at_most=at_most
            ),
        ]


@contextmanager
def exporter_pod(kubelet: Kubelet, *shared_flags: str) -> Iterator[ExporterPod]:
    # As the pod's init container does. A process that has to compile its libraries keeps the memory that this took.
    run(sys.executable, "-c", "import pynvml", env={})
    port = free_port()
    own_flags = {
        "pod_resources": [f"--socket={kubelet.socket}"],
        "main": ["--host=127.0.0.1", f"--port={port}", f"--pause-file={kubelet.socket.parent}/paused"],
    }
    kubelet.start()
    with ExitStack() as stack:
        stack.callback(kubelet.stop)
        programs = [
            running(
                sys.executable, "-m", f"{exporter.__name__}.{name}", *flags, *shared_flags, kubelet.flag, "--interval=1"
            )
            for name, flags in own_flags.items()
        ]
        yield ExporterPod(port, [stack.enter_context(program).pid for program in programs])
