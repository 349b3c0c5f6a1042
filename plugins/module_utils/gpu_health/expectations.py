"""What a node should have, which the node cannot tell by itself: a GPU that is dead at boot is simply not there."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from ..errors import MetalwakeError
from ..hardware.model import VENDOR_TITLES, DiscoveredGpu

IntegratedGpu = Literal["auto", "needed", "optional"]

_FORMAT = 1
_INTEGRATED = "integrated "


class Expectations(NamedTuple):
    gpus: int = 0  # NVIDIA GPUs.
    nvlinks: int = 0  # For each GPU.
    others: Mapping[str, int] | None = None
    """The other GPUs that the node needs, by `kind_of`. With None, the daemon counts those that it finds."""

    @property
    def counts(self) -> dict[str, int]:
        """The expected GPUs by `kind_of`, including NVIDIA's."""
        return {kind: count for kind, count in {"nvidia": self.gpus, **(self.others or {})}.items() if count}

    def needs(self, kind: str) -> bool:
        """Whether a fault of such a GPU should take the node out of service."""
        return kind == "nvidia" or kind in self.counts

    def dump(self) -> str:
        fields = {name: value for name, value in self._asdict().items() if value is not None}
        return json.dumps({"format": _FORMAT, **fields})


def kind_of(vendor: str, *, integrated: bool) -> str:
    return _INTEGRATED * integrated + vendor


def vendor_of(kind: str) -> str:
    return kind.removeprefix(_INTEGRATED)


def title_of(kind: str) -> str:
    return kind.replace(vendor_of(kind), VENDOR_TITLES.get(vendor_of(kind), vendor_of(kind)))


def count_others(gpus: Iterable[DiscoveredGpu]) -> Counter[str]:
    """The Intel and AMD GPUs that pods can use. Only their facts say whether they are integrated."""
    usable = (gpu for gpu in gpus if gpu["usable"] and "integrated" in gpu)
    return Counter(kind_of(gpu["vendor"], integrated=gpu["integrated"]) for gpu in usable)


def needed(others: Mapping[str, int], nvidia_gpus: int, integrated: IntegratedGpu = "auto") -> dict[str, int]:
    """Beside a card, an integrated GPU has usually just come with the CPU, and is not worth a reboot."""
    cards = {kind: count for kind, count in sorted(others.items()) if not kind.startswith(_INTEGRATED)}
    is_optional = integrated == "optional" or (integrated == "auto" and (cards or nvidia_gpus))
    return cards if is_optional else dict(sorted(others.items()))


def parse_expectations(content: bytes, origin: str) -> Expectations:
    try:
        stored = json.loads(content)
        if stored["format"] > _FORMAT:
            raise MetalwakeError(f"{origin} has format {stored['format']}. Upgrade the health daemon to read it.")
        others = {kind: int(count) for kind, count in stored["others"].items()} if "others" in stored else None
        return Expectations(int(stored["gpus"]), int(stored.get("nvlinks", 0)), others)
    except (ValueError, KeyError, TypeError, OverflowError, AttributeError):
        raise MetalwakeError(f"{origin} cannot be read. It should look like {Expectations(4).dump()}") from None
