"""Gathers samples in any order and writes them in Prometheus's text format."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from prometheus_client import Metric, generate_latest

from ..gpus.readings import GpuIdentity

Labels = dict[str, str]


@dataclass(frozen=True)
class Family:
    """A name that ends in `_total` is a counter."""

    name: str
    help: str


class Exposition:
    def __init__(self, hostname: str) -> None:
        self._hostname = printable(hostname)
        self._metrics: dict[str, Metric] = {}

    def add(self, family: Family, value: float | None, labels: Labels | None = None, **more: str) -> None:
        """A value that could not be read gives no series."""
        if value is None:
            return
        if family.name not in self._metrics:
            kind = "counter" if family.name.endswith("_total") else "gauge"
            self._metrics[family.name] = Metric(family.name.removesuffix("_total"), family.help, kind)
        self._metrics[family.name].add_sample(
            family.name, {"hostname": self._hostname, **(labels or {}), **more}, value
        )

    def collect(self) -> Iterable[Metric]:
        return self._metrics.values()

    def text(self) -> bytes:
        return generate_latest(self)


def gpu_labels(gpu: GpuIdentity) -> Labels:
    return {"gpu_id": str(gpu.index), "gpu_uuid": gpu.uuid, "gpu_name": printable(gpu.name)}


def printable(text: str) -> str:
    """Without control characters, and without the surrogates of undecodable bytes, which UTF-8 cannot hold."""
    return text if text.isprintable() else "".join(c if c.isprintable() else "?" for c in text)
