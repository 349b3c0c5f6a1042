"""NVML calls in a collection, beside those in the first one. On this host's GPUs, if it has any."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import nullcontext

from benchmarks.figure import Figure
from benchmarks.gpus import stand_in_gpus
from lab.stand_ins.nvml.calls import of_two_collections


def measure() -> Iterator[Figure]:
    with nullcontext() if shutil.which("nvidia-smi") else stand_in_gpus():
        first, second = of_two_collections()
    yield Figure("NVML calls in a collection / in the first", len(second), "", len(first))
    yield Figure("of them, constant or unsupported", sum(call.is_needless for call in second), "", at_most=0)
