"""Puts the stand-ins for NVIDIA's driver and container toolkit on a machine."""

from __future__ import annotations

import platform
import shutil
from pathlib import Path

from lab.cache import cached
from lab.host import write
from lab.layout import MachineSpec
from lab.stand_ins.nvml import scenario
from lab.stand_ins.nvml.build import LIBRARY, SOURCES, build

PCI_ADDRESS = "0000:01:00.0"
_LIBRARIES = f"usr/lib/{platform.machine()}-linux-gnu"
_RUNTIME = Path(__file__).with_name("stand_ins") / "nvidia_container_runtime.py"


def driver() -> Path:
    return cached("nvml", SOURCES, build)


def install(spec: MachineSpec, folder: Path) -> None:
    root = folder / "root"
    shutil.copy(driver() / LIBRARY, root / _LIBRARIES)
    shutil.copy(driver() / "nvidia-smi", root / "usr/bin")
    write(root / "usr/bin/nvidia-container-runtime", _RUNTIME.read_text(), 0o755)
    scenario_file(folder).path.parent.mkdir()
    play_healthy(spec, folder)


def scenario_file(folder: Path) -> scenario.ScenarioFile:
    """The machine sees it as /run/nvml/scenario. It outlasts a power-off."""
    return scenario.ScenarioFile(folder / "nvml/scenario")


def boot(folder: Path) -> None:
    if scenario_file(folder).path.exists():
        scenario_file(folder).boot()


def play_healthy(spec: MachineSpec, folder: Path) -> None:
    scenario_file(folder).play(scenario.data_centre(pci_address=PCI_ADDRESS, uuid=scenario.uuid(spec.number)))
