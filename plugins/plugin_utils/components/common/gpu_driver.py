"""What a pod needs in order to use NVIDIA's driver and obey the pause switch, and where it cannot have the driver."""

from __future__ import annotations

from collections.abc import Sequence

from ...manifests import host_path, mount
from ...site import SiteMachine
from .facts import schedulable_gpus
from .nvidia_runtime import NvidiaRuntimes

_PAUSE_DIR = "/run/metalwake/nvml"

PAUSE_VOLUME = host_path("pause", _PAUSE_DIR, "DirectoryOrCreate")
PAUSE_MOUNT = mount("pause", _PAUSE_DIR, read_only=True)
# The runtime adds the driver's library and devices. No GPU is requested, so none is taken from workloads.
DRIVER_ENVIRONMENT = {"NVIDIA_VISIBLE_DEVICES": "all", "NVIDIA_DRIVER_CAPABILITIES": "utility"}


def without_nvidia_driver(runtimes: NvidiaRuntimes, machines: Sequence[SiteMachine]) -> set[str]:
    """The machines on which a pod that needs NVIDIA's driver is not expected to start. The run has warned of each."""
    return {
        machine.name
        for machine in machines
        if not (gpus := schedulable_gpus(machine.hardware, "nvidia"))
        or any("trouble" in gpu for gpu in gpus)
        or runtimes.obstacle(machine)
    }
