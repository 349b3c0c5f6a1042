"""A scrape of 8 GPUs and 200 processes, beside the same bytes from Python's file server."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection

from ansible_collections.metalwake.k8s.services import exporter
from benchmarks.figure import Figure
from benchmarks.gpus import GPUS, PROCESSES, stand_in_gpus
from benchmarks.probes import family_of, mebibytes, medians, running
from lab.host import eventually, free_port, run
from lab.stand_ins.nvml.scenario import uuid
from lab.stand_ins.pod_resources import Kubelet

SCRAPES = 2000


def _get(port: int) -> bytes:
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("GET", "/metrics")
        return connection.getresponse().read()


def _full_page(port: int) -> bytes | None:
    with suppress(ConnectionRefusedError):
        page = _get(port)
        if page.count(b'pid="') >= PROCESSES and b'"job-0"' in page:
            return page
    return None


def measure() -> Iterator[Figure]:
    # As the pod's init container does. A process that has to compile its libraries keeps the memory that this took.
    run(sys.executable, "-c", "import google.protobuf.message_factory, grpc, prometheus_client, pynvml", env={})
    with stand_in_gpus() as folder, ExitStack() as stack:

        def start(module: str, *flags: object) -> subprocess.Popen[bytes]:
            return stack.enter_context(running(sys.executable, "-m", module, *flags))

        kubelet, port, file_port = Kubelet(folder), free_port(), free_port()
        for index in range(GPUS):
            kubelet.give(f"job-{index}", "nvidia.com/gpu", uuid(index))
        kubelet.start()
        stack.callback(kubelet.stop)
        flags = ("--host=127.0.0.1", f"--port={port}", "--interval=1", f"--pause-file={folder}/paused")
        programs = [
            start(f"{exporter.__name__}.pod_resources", f"--socket={kubelet.socket}", kubelet.flag),
            start(f"{exporter.__name__}.main", *flags, kubelet.flag),
        ]
        page = eventually(lambda: _full_page(port))
        (folder / "metrics").write_bytes(page)
        start("http.server", "--bind=127.0.0.1", f"--directory={folder}", file_port)
        eventually(lambda: _full_page(file_port))
        ours, static = medians(SCRAPES, lambda: _get(port), lambda: _get(file_port))
        pids = [pid for program in programs for pid in family_of(program.pid)]
        memory = sum(mebibytes(pid, "smaps_rollup", "Pss") for pid in pids)
    yield Figure(f"scrape of {len(page) >> 10} KiB, median / static file", ours * 1e3, "ms", static * 1e3, max_ratio=2)
    yield Figure(f"PSS of the exporter's {len(pids)} processes", memory, "MiB", at_most=64)
