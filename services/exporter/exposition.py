"""Gathers samples in any order and writes them in Prometheus's text format.

prometheus_client would do this too, but it takes much of the exporter's memory and of a collection's time.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple


class Family(NamedTuple):
    """A name that ends in `_total` is a counter."""

    name: str
    help: str


Part = dict[Family, bytes]
"""Each family's samples. Those of one family must stay together on the page."""


def printable(text: str) -> str:
    """Without control characters, and without the surrogates of undecodable bytes, which UTF-8 cannot hold."""
    return text if text.isprintable() else "".join(c if c.isprintable() else "?" for c in text)


def labels(**values: str) -> str:
    """Written out once, for all the samples that share them. Join two such texts with `+`."""
    escaped = ((name, printable(value).replace("\\", "\\\\").replace('"', '\\"')) for name, value in values.items())
    return "".join(f',{name}="{value}"' for name, value in escaped)


class Exposition:
    def __init__(self, hostname: str) -> None:
        self._hostname = labels(hostname=hostname).removeprefix(",")
        self._samples: defaultdict[Family, dict[str, float]] = defaultdict(dict)

    def add(self, family: Family, value: float | None, shared: str = "", **more: str) -> None:
        """A value that could not be read gives no series."""
        if value is not None:
            self._samples[family][shared + labels(**more) if more else shared] = value

    def part(self) -> Part:
        return {
            family: "".join(
                [f"{family.name}{{{self._hostname}{own}}} {float(value)!r}\n" for own, value in samples.items()]
            ).encode()
            for family, samples in self._samples.items()
        }


def write(parts: Iterable[Part]) -> bytes:
    merged: dict[Family, list[bytes]] = {}
    for part in parts:
        for family, samples in part.items():
            merged.setdefault(family, [_header(family)]).append(samples)
    return b"".join(piece for pieces in merged.values() for piece in pieces)


def _header(family: Family) -> bytes:
    kind = "counter" if family.name.endswith("_total") else "gauge"
    return f"# HELP {family.name} {family.help}\n# TYPE {family.name} {kind}\n".encode()
