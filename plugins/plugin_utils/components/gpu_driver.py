"""What a pod needs in order to use NVML, and to obey the pause switch."""

from __future__ import annotations

from ..manifests import host_path, mount

_PAUSE_DIR = "/run/metalwake/nvml"

PAUSE_VOLUME = host_path("pause", _PAUSE_DIR, "DirectoryOrCreate")
PAUSE_MOUNT = mount("pause", _PAUSE_DIR, read_only=True)
# The runtime adds the driver's library and devices. No GPU is requested, so none is taken from workloads.
DRIVER_ENVIRONMENT = {"NVIDIA_VISIBLE_DEVICES": "all", "NVIDIA_DRIVER_CAPABILITIES": "utility"}
