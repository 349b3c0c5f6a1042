"""What all kernel drivers have in common. A driver's own file subclasses `Card`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

from ..gpus.readings import Gpu, GpuIdentity, PcieErrors, Temperature
from .files import CardFiles, read_text, whole_number
from .location import Location

_TEMPERATURE = re.compile(r"temp\d+_input")
_FAN = re.compile(r"fan\d+_input")
_PCI_ID = re.compile(r"^PCI_ID=\w+:(\w+)", re.MULTILINE)
_SENSORS = {"edge": "gpu", "pkg": "gpu", "junction": "hotspot", "mem": "memory", "vram": "memory"}
# Outside these, a sensor is absent or its card does not answer: drivers then give 0, -273 or 511 degrees.
_COLDEST, _HOTTEST, _LOWEST_LIMIT = -60, 200, 40


def millionths(value: int | None) -> float | None:
    return None if value is None else value / 1e6


class Card:
    vendor: ClassVar[str]
    maker: ClassVar[str]
    telltales: ClassVar[tuple[str, ...]]
    """Files of the device or the card that only this driver makes."""
    autosuspend_ms: ClassVar[int]
    """The driver's usual delay, for a card that does not tell its own."""
    sensors: ClassVar[Mapping[str, str]]
    """What an hwmon channel without a label measures."""
    engine_names: ClassVar[Mapping[str, str]] = {}
    """Ours for those in fdinfo, where they differ."""
    fdinfo_wakes: ClassVar[bool] = False
    clients_tell_all: ClassVar[bool] = True
    """Whether all its work shows in fdinfo, so that the sums over its clients are the card's own figures."""

    def __init__(self, location: Location, index: int) -> None:
        self.location = location
        self.files = CardFiles()
        self.device, self.hwmon = location.device, location.hwmon
        told = _PCI_ID.search(read_text(f"{self.device}/uevent"))
        model = told[1].lower() if told else read_text(f"{self.device}/device").removeprefix("0x")
        name = read_text(f"{self.device}/product_name") or f"{self.maker} GPU {model[:4]}".strip()
        self.identity = GpuIdentity(index, "", name, location.address, self.vendor, location.driver)

    def runtime_status(self) -> str:
        return self.files.text(f"{self.device}/power/runtime_status")

    def autosuspend_seconds(self) -> float | None:
        """How long the card must be left alone to suspend. None if it never does."""
        if self.files.text(f"{self.device}/power/control") != "auto":
            return None
        delay = self.files.number(f"{self.device}/power/autosuspend_delay_ms")
        delay = self.autosuspend_ms if delay is None else delay
        return delay / 1000 if delay >= 0 else None

    def read_sensors(self) -> Gpu:
        """Each of these reads may wake the card, or restart its autosuspend timer."""
        temperatures = {one.sensor: one for one in self._temperatures()}
        main = temperatures.pop("gpu", None) or temperatures.get("hotspot")
        memory = temperatures.pop("memory", None)
        return Gpu(
            self.identity,
            temperature=main.celsius if main else None,
            temperature_limit=main.limit if main else None,
            memory_temperature=memory.celsius if memory else None,
            memory_temperature_limit=memory.limit if memory else None,
            other_temperatures=tuple(temperatures.values()),
            fan_rpm=self._fastest_fan(),
        )

    def add_counts(self, gpu: Gpu) -> Gpu:
        """Add the counts that the kernel has without asking the card."""
        counts = [self._aer_total(kind) for kind in ("correctable", "nonfatal", "fatal")]
        return replace(gpu, pcie_errors=PcieErrors(*counts) if counts != [None] * 3 else None)

    def engines(self) -> tuple[str, ...]:
        """The engines that the card is known to have before any process uses them."""
        return ()

    def aliases(self) -> tuple[str, ...]:
        return self.location.nodes

    def add_processes(self, gpu: Gpu, *, may_touch: bool) -> Gpu:
        """Add the processes that fdinfo does not show."""
        return gpu

    def _aer_total(self, kind: str) -> int | None:
        return whole_number(
            self.files.text(f"{self.device}/aer_dev_{kind}").partition("TOTAL_ERR_")[2].partition(" ")[2]
        )

    def _fastest_fan(self) -> int | None:
        """xe lists three fans on any card, and the first need not be one that exists."""
        names = filter(_FAN.fullmatch, self.files.names(self.hwmon))
        speeds = (self.files.number(f"{self.hwmon}/{name}") for name in names)
        return max((speed for speed in speeds if speed is not None), default=None)

    def _temperatures(self) -> list[Temperature]:
        found = []
        for name in filter(_TEMPERATURE.fullmatch, self.files.names(self.hwmon)):
            channel = name.removesuffix("_input")
            label = self.files.constant_text(f"{self.hwmon}/{channel}_label") or self.sensors.get(channel, channel)
            sensor = _SENSORS.get(label, label)
            degrees = (self.files.number(f"{self.hwmon}/{channel}_input") or 0) / 1000
            limit = (self.files.constant(f"{self.hwmon}/{channel}_crit") or 0) / 1000
            if degrees and _COLDEST < degrees < _HOTTEST:
                found.append(Temperature(sensor, degrees, limit if _LOWEST_LIMIT < limit < _HOTTEST else None))
        return found
