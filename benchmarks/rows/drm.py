"""The exporter on 8 Intel and AMD GPUs: a collection's CPU time beside only reading its files, and its memory."""

from __future__ import annotations

import os
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from itertools import cycle, islice
from pathlib import Path

from ansible_collections.metalwake.k8s.services.drm.backend import DrmBackend
from ansible_collections.metalwake.k8s.services.drm.files import read_bytes
from ansible_collections.metalwake.k8s.services.drm.remote_scan import listen, serve
from ansible_collections.metalwake.k8s.services.exporter.backends import choose
from ansible_collections.metalwake.k8s.services.exporter.options import parse_options
from ansible_collections.metalwake.k8s.services.exporter.page import Page
from benchmarks.exporter_pod import exporter_pod
from benchmarks.figure import Figure
from benchmarks.gpus import GPUS, PROCESSES
from lab.stand_ins.drm import ARC_I915, ARC_XE, RADEON, Host, full_fdinfo
from lab.stand_ins.pod_resources import Kubelet

ROUNDS = 15
PROCESSES_PER_CLIENT = 10
# A daemon or a job has at least these open. With more, the reading grows and the rest does not.
DESCRIPTORS = 8
_CONSTANT_FILES = (
    "name",
    "_label",
    "_crit",
    "_emergency",
    "_total",
    "_us",
    "dev",
    "device",
    "vendor",
    "class",
    "_node",
)


class CrowdedHost(Host):
    """Every tenth process is a GPU's client, in a pod of its own."""

    def __init__(self, root: Path, clients: int) -> None:
        super().__init__(root)
        for model in islice(cycle((ARC_I915, ARC_XE, RADEON)), GPUS):
            self.plug(model)
        self._clients = [self.start(pid, f"job-{pid}", descriptors=DESCRIPTORS) for pid in range(1, clients + 1)]
        self._seconds = 0
        first = self.start(clients + 1, descriptors=DESCRIPTORS)
        for pid in range(first.pid + 1, clients * PROCESSES_PER_CLIENT + 1):
            # Linking is much quicker than writing.
            for name in ("fd", "fdinfo"):
                (root / f"proc/{pid}/{name}").mkdir(parents=True)
                for file in (first.folder / name).iterdir():
                    os.link(file, root / f"proc/{pid}/{name}/{file.name}", follow_symlinks=False)
        files = (path for card in self.cards for path in card.folder.rglob("*") if path.is_file())
        self._card_files = [str(path) for path in files if not path.name.endswith(_CONSTANT_FILES)]
        self.work()

    def work(self) -> None:
        self._seconds += 1
        for process in self._clients:
            card = self.cards[process.pid % GPUS]
            process.use(card, process.pid, *full_fdinfo(card.model, self._seconds))

    def read_files(self) -> None:
        """With the fewest system calls, and without looking at what they hold."""
        proc = f"{self.root}/proc"
        for path in self._card_files:
            read_bytes(path)
        os.listdir(f"{self.root}/var/log/containers")  # noqa: PTH208
        for pid in os.listdir(proc):  # noqa: PTH208
            for number in os.listdir(f"{proc}/{pid}/fd"):  # noqa: PTH208
                if os.readlink(f"{proc}/{pid}/fd/{number}").startswith("/dev/dri/"):  # noqa: PTH115
                    for name in (f"fdinfo/{number}", "cgroup", "status", "comm"):
                        read_bytes(f"{proc}/{pid}/{name}")


def _cpu_milliseconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return (time.process_time() - started) * 1e3


def _collection(host: CrowdedHost) -> Callable[[], bytes]:
    """From the helper's scan to the finished page. The helper is a thread here, so that one clock covers both."""
    path = host.root / "fdinfo.sock"
    threading.Thread(target=serve, args=(listen(path), f"{host.root}/proc"), daemon=True).start()
    flags = [f"--root={host.root}", f"--fdinfo-socket={path}", "--vendors=amd,intel", "--max-processes=100000"]
    ((backend, section),) = choose(parse_options(flags, {}))
    assert isinstance(backend, DrmBackend)
    page = Page([section])

    def collect() -> bytes:
        section.update(backend.collect(time.monotonic()))
        return page.text()

    return collect


def _costs(hosts: list[CrowdedHost]) -> list[float]:
    """For each host a collection and the bare reading. They take turns, so that a change in load hits all alike."""
    works = [work for host in hosts for work in (_collection(host), host.read_files)]
    samples = []
    for _round in range(ROUNDS):
        for host in hosts:
            host.work()
        samples.append([_cpu_milliseconds(work) for work in works])
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def _memory(host: CrowdedHost) -> list[Figure]:
    kubelet, socket = Kubelet(host.root), f"--fdinfo-socket={host.root}/helper.sock"
    for card in host.cards:
        resource, device = (
            ("amd.com/gpu", card.address) if card.model is RADEON else ("gpu.intel.com/xe", f"card{card.number}-0")
        )
        kubelet.give(f"job-{card.number}", resource, device)
    with exporter_pod(kubelet, f"--root={host.root}", socket) as pod:
        for _collection_number in range(5):
            host.work()
            time.sleep(1)
        pod.page()
        return pod.memory("with no NVIDIA GPU", at_most=30)


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        hosts = [CrowdedHost(Path(folder, str(clients)), clients) for clients in (PROCESSES, 10 * PROCESSES)]
        memory = _memory(hosts[0])
        small, small_files, large, large_files = _costs(hosts)
    yield Figure("CPU, 2,000 processes / reading their files", small, "ms", small_files, max_ratio=2)
    yield Figure("CPU, 20,000 processes / reading their files", large, "ms", large_files, max_ratio=2)
    # Reading ten times the files takes more than ten times as long, once they no longer fit the CPU's caches.
    yield Figure(
        "growth at ten times the size / that of the reading",
        large / small,
        "",
        large_files / small_files,
        max_ratio=1.1,
    )
    yield from memory
