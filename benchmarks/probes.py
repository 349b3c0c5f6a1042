"""Clocks and gauges."""

from __future__ import annotations

import re
import statistics
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from lab.control_plane import ControlPlane

# The API server calls itself about these, all the time.
_HOUSEKEEPING = ("", "leases", "endpoints", "endpointslices", "servicecidrs", "ipaddresses")


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def medians(rounds: int, *works: Callable[[], object]) -> list[float]:
    """Seconds for each. They take turns, so that a change in the machine's load hits all alike."""
    samples = [[timed(work) for work in works] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def api_calls(plane: ControlPlane) -> float:
    """The requests for objects that the API server has answered so far, by its own count."""
    lines = re.findall(r"^apiserver_request_total\{.*\n", plane.get("/metrics"), re.MULTILINE)
    samples = [sample for family in text_string_to_metric_families("".join(lines)) for sample in family.samples]
    return sum(
        sample.value
        for sample in samples
        if sample.labels["resource"] not in _HOUSEKEEPING and sample.labels["verb"] != "WATCH"
    )


def proc_field(text: str, name: str) -> int:
    return int(re.findall(rf"^{name}:\s+(\d+)", text, re.MULTILINE)[0])


def mebibytes(pid: int, file: str, name: str) -> float:
    return proc_field(Path(f"/proc/{pid}/{file}").read_text(), name) / 1024


def cpu_seconds(pid: int) -> float:
    """Of its threads that are still there."""
    return sum(int(one.read_text().split()[0]) for one in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def family_of(pid: int, without: Iterable[int] = ()) -> list[int]:
    """The process and all below it."""
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = {int(child) for listed in lists for child in listed.read_text().split()}.difference(without)
    return [pid, *(member for child in children for member in family_of(child))]


@contextmanager
def running(*command: object) -> Iterator[subprocess.Popen[bytes]]:
    nothing = subprocess.DEVNULL
    with subprocess.Popen([*map(str, command)], stdin=nothing, stdout=nothing, stderr=nothing) as process:
        try:
            yield process
        finally:
            process.terminate()
