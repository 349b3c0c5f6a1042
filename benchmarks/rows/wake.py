"""From the start of an IncreaseSize call until its magic packets have been heard."""

from __future__ import annotations

import select
import socket
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import NODE
from benchmarks.figure import Figure
from benchmarks.loopback import bare_fleet, settle
from lab.rack import Rack

MACHINES, SINGLE_WAKES, MASS_WAKES = 100, 200, 3


def _wake(rack: Rack, wire: socket.socket, count: int) -> float:
    """The wake is then cancelled, which makes the machines wakeable again."""
    while select.select([wire], [], [], 0.05)[0]:
        wire.recv(200)
    heard: set[bytes] = set()
    started = time.perf_counter()
    rack.increase(count)
    while len(heard) < count:
        heard.add(wire.recv(200))
    seconds = time.perf_counter() - started
    rack.call("NodeGroupDecreaseTargetSize", id="g", delta=-count)
    return seconds


def _write_every_node(rack: Rack) -> float:
    """The least that a wake of all can take, since each is stored on its Node before its packet is sent."""
    started = time.perf_counter()
    patch = {"metadata": {"annotations": {"written": str(started)}}}
    with ThreadPoolExecutor(4) as writers:
        list(writers.map(lambda number: rack.cluster.patch(NODE, f"machine-{number}", patch), range(MACHINES)))
    return time.perf_counter() - started


def measure() -> Iterator[Figure]:
    with bare_fleet(MACHINES, on=False) as (plane, rack, wire):
        single, mass, writes = [_wake(rack, wire, 1) * 1e3 for _ in range(SINGLE_WAKES)], [], []
        for _ in range(MASS_WAKES):
            settle(plane)
            writes.append(_write_every_node(rack))
            settle(plane)
            mass.append(_wake(rack, wire, MACHINES))
    yield Figure("IncreaseSize to magic packet, p99", statistics.quantiles(single, n=100)[-1], "ms", at_most=50)
    yield Figure(f"the same for {MACHINES} machines at once, worst", max(mass), "s", max(writes), at_most=1)
