"""Fixtures that put the NVML stand-in under the real binding. A conftest.py imports `nvml` and `nvml_build`."""

from dataclasses import dataclass
from pathlib import Path

import pytest

from lab.errors import Unavailable
from lab.stand_ins.nvml.build import build
from lab.stand_ins.nvml.scenario import ScenarioFile, data_centre


@dataclass(frozen=True)
class StandIn(ScenarioFile):
    builds: Path
    monkeypatch: pytest.MonkeyPatch

    @property
    def smi(self):
        return self.builds / "current" / "nvidia-smi"

    def use_old_driver(self):
        """For processes started from now on."""
        self.monkeypatch.setenv("LD_LIBRARY_PATH", str(self.builds / "old"))


@pytest.fixture(scope="session")
def nvml_build(tmp_path_factory):
    builds = tmp_path_factory.mktemp("nvml")
    for name in ("current", "old"):
        (builds / name).mkdir()
        try:
            build(builds / name, old_driver=name == "old")
        except Unavailable as error:
            pytest.skip(str(error))
    return builds


@pytest.fixture
def nvml(nvml_build, tmp_path, monkeypatch):
    """One healthy data-centre card, for every process that the test starts."""
    stand_in = StandIn(tmp_path / "scenario", nvml_build, monkeypatch)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(nvml_build / "current"))
    monkeypatch.setenv("NVML_SCENARIO", str(stand_in.path))
    stand_in.play(data_centre())
    return stand_in


class HostFiles:
    """The /sys and /usr of a host with one GPU, whose driver and library are of one version."""

    def __init__(self, root, libraries="lib64"):
        self.flags = [f"--host-usr={root / 'usr'}", f"--sys={root / 'sys'}"]
        self._version = root / "sys/module/nvidia/version"
        self._library = root / "usr" / libraries / "libnvidia-ml.so.1"
        for folder in (root / "sys/bus/pci/drivers/nvidia/0000:01:00.0", self._version.parent, self._library.parent):
            folder.mkdir(parents=True)
        self.load("580.82.07")
        self.install("580.82.07")

    def load(self, version):
        self._version.write_text(f"{version}\n")

    def install(self, version):
        self._library.unlink(missing_ok=True)
        self._library.symlink_to(f"libnvidia-ml.so.{version}")
