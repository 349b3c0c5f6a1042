"""AMD's cards and integrated GPUs."""

from __future__ import annotations

import re
from dataclasses import replace

from ..gpus.readings import Gpu, GpuMemory, MemoryRegion
from .card import Card, millionths
from .kfd import Kfd
from .location import Location


class Amdgpu(Card):
    vendor, maker = "amd", "AMD"
    telltales = ("mem_info_vram_total", "gpu_busy_percent", "pp_dpm_sclk")
    autosuspend_ms = 5000
    clients_tell_all = False
    sensors = {"temp1": "gpu", "temp2": "hotspot", "temp3": "memory"}  # noqa: RUF012
    engine_names = {  # noqa: RUF012
        "gfx": "render",
        "dma": "copy",
        "dec": "video_decode",
        "enc": "video_encode",
        "enc_1": "video_encode_1",
        "jpeg": "video_jpeg",
        "vpe": "video_enhance",
    }

    def __init__(self, location: Location, index: int) -> None:
        super().__init__(location, index)
        self._kfd = Kfd(location)
        self._ras_blocks: set[str] = set()

    def aliases(self) -> tuple[str, ...]:
        return (*self.location.nodes, *self._kfd.partitions())

    def add_processes(self, gpu: Gpu, *, may_touch: bool) -> Gpu:
        return replace(gpu, processes=self._kfd.added_to(gpu.processes or (), may_touch=may_touch) or gpu.processes)

    def read_sensors(self) -> Gpu:
        number, hwmon = self.files.number, self.hwmon
        corrected, uncorrected = self._ras_errors()
        return replace(
            super().read_sensors(),
            utilization=self._percent("gpu_busy_percent"),
            memory_utilization=self._percent("mem_busy_percent"),
            power_watts=millionths(number(f"{hwmon}/power1_average", f"{hwmon}/power1_input")),
            power_limit_watts=millionths(number(f"{hwmon}/power1_cap") or None),
            energy_joules=millionths(number(f"{hwmon}/energy1_input") or None),
            graphics_clock_mhz=self._megahertz("freq1"),
            memory_clock_mhz=self._megahertz("freq2"),
            ecc_corrected=corrected,
            ecc_uncorrected=uncorrected,
        )

    def add_counts(self, gpu: Gpu) -> Gpu:
        vram, system = self._region("vram", "vram"), self._region("system", "gtt")
        if vram.total is None or vram.used is None:
            return replace(super().add_counts(gpu), memory_regions=(vram, system))
        memory = GpuMemory(vram.total, vram.used, max(0, vram.total - vram.used))
        return replace(super().add_counts(gpu), memory=memory, memory_regions=(system,))

    def _region(self, name: str, domain: str) -> MemoryRegion:
        prefix = f"{self.device}/mem_info_{domain}"
        return MemoryRegion(name, self.files.number(f"{prefix}_used"), self.files.constant(f"{prefix}_total"))

    def _percent(self, name: str) -> int | None:
        # Firmware without the reading may give 65535.
        percent = self.files.number(f"{self.device}/{name}")
        return percent if percent is not None and 0 <= percent <= 100 else None

    def _megahertz(self, channel: str) -> int | None:
        hertz = self.files.number(f"{self.hwmon}/{channel}_input")
        return None if hertz is None else round(hertz / 1e6)

    def _ras_errors(self) -> tuple[int | None, int | None]:
        """Corrected and uncorrected errors.

        None if a block cannot be read, because a sum without that block would dip.
        """
        corrected = uncorrected = 0
        complete = True
        for name in self.files.names(f"{self.device}/ras"):
            if name.endswith("_err_count") and (text := self.files.text(f"{self.device}/ras/{name}")):
                counts = dict(re.findall(r"^(ce|ue): (\d{1,20})$", text, re.MULTILINE))
                complete &= len(counts) == 2
                corrected, uncorrected = corrected + int(counts.get("ce", 0)), uncorrected + int(counts.get("ue", 0))
                self._ras_blocks.add(name)
            elif name in self._ras_blocks:
                complete = False
        return (corrected, uncorrected) if complete and self._ras_blocks else (None, None)
