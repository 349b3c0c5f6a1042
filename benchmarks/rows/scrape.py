"""A scrape of 8 NVIDIA GPUs and 200 processes, beside the same bytes from Python's file server."""

from __future__ import annotations

import sys
from collections.abc import Iterator

from benchmarks.exporter_pod import exporter_pod, full_page, get
from benchmarks.figure import Figure
from benchmarks.gpus import GPUS, stand_in_gpus
from benchmarks.probes import medians, running
from lab.host import eventually, free_port
from lab.stand_ins.nvml.scenario import uuid
from lab.stand_ins.pod_resources import Kubelet

SCRAPES = 2000


def measure() -> Iterator[Figure]:
    with stand_in_gpus() as folder:
        kubelet, file_port = Kubelet(folder), free_port()
        for index in range(GPUS):
            kubelet.give(f"job-{index}", "nvidia.com/gpu", uuid(index))
        file_server = (sys.executable, "-m", "http.server", "--bind=127.0.0.1", f"--directory={folder}", file_port)
        with exporter_pod(kubelet) as pod:
            page = pod.page()
            (folder / "metrics").write_bytes(page)
            with running(*file_server):
                eventually(lambda: full_page(file_port))
                ours, static = medians(SCRAPES, lambda: get(pod.port), lambda: get(file_port))
            memory = pod.memory("with NVML", at_most=64)
    yield Figure(f"scrape of {len(page) >> 10} KiB, median / static file", ours * 1e3, "ms", static * 1e3, max_ratio=2)
    yield from memory
