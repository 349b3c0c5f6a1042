"""The `gpu_health_*` variables."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from ....module_utils.cluster.client import Object
from ... import forms
from ...options import ComponentSettings, option


@dataclass(frozen=True, kw_only=True)
class GpuHealthSettings(ComponentSettings):
    """Report GPU faults as Node conditions, and remember them.

    Runs the GPU health daemon and Node Problem Detector on each node with an NVIDIA, Intel or AMD GPU, and one pod that
    records the faults.
    """

    role = "gpu_health"

    enabled: bool = option(
        "When false, the pods are removed, along with their conditions, taints and files.", default=True
    )
    taint: bool = option(
        "Give a node with a GPU fault the taint C(metalwake.io/gpu-fault:NoSchedule) until the fault clears.",
        default=False,
    )
    kernel_log: bool = option(
        "Read the kernel log, for GPU faults and the detector's usual kernel monitors. This needs privileged "
        "containers.",
        "When false, XIDs come from NVML alone, which misses those from before the daemon started.",
        "A hang, a failed reset or a wedged state of an Intel or AMD GPU is then not seen at all.",
        default=True,
    )
    check_tun: bool = option(
        "Also report C(TUNUnavailable) on these nodes. It makes the daemon's container privileged.", default=False
    )
    expected_gpus: int = option(
        "For each host, how many NVIDIA GPUs the driver must list. With 0, it is the largest number of usable GPUs "
        "ever found on that host.",
        default=0,
        per_host=True,
        form=forms.COUNT,
    )
    forget_missing_gpus: bool = option(
        "Set it on a host for one run after you have removed GPUs, even the last one. From then on, only the "
        "remaining GPUs are expected.",
        default=False,
        per_host=True,
    )
    integrated_gpu: Literal["auto", "needed", "optional"] = option(
        "For each host, whether the machine needs its integrated GPU. A fault of an C(optional) one only sets "
        "C(GPUDegraded), so it leads to no taint and no repair.",
        "With C(auto), the integrated GPU is needed unless the machine also has a GPU card.",
        default="auto",
        per_host=True,
    )
    expected_nvlinks: int = option(
        "For each host, how many NVLinks of each GPU must be up. With 0, NVLink is not checked.",
        default=0,
        per_host=True,
        form=forms.COUNT,
    )
    temperature_threshold: int = option(
        "Degrees Celsius above which a GPU is degraded at once. With 0, each card's own limit applies.",
        default=0,
        form=forms.Number("whole degrees Celsius", 0, 150),
    )
    memory_threshold: int = option(
        "Percent of GPU memory in use above which an event is raised, never a condition. 0 is off.",
        default=0,
        form=forms.PERCENT,
    )
    xid_classes: Object = option(
        "XIDs to treat differently, as a class for each number.",
        "The classes are C(application), C(informational), C(other), C(reset), C(hardware) and C(unavailable).",
        default={},
    )
    install_detector: bool = option(
        "Set to false if you already run Node Problem Detector outside Kubernetes, such as in a systemd unit. One "
        "that runs in a pod is found automatically.",
        default=True,
    )
    detector_image: str = option(
        "An image of stock Node Problem Detector to run instead of the pinned one.", default="", form=forms.IMAGE
    )
    external_monitor_image: str = option(
        "An image of a Node Problem Detector that supports external monitors. It runs instead of the stock one, and "
        "asks the health daemon over gRPC.",
        default="",
        form=forms.IMAGE,
    )
    resources: Object = option(
        "Requests and limits of the GPU health daemon.",
        default={"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "256Mi"}},
        form=forms.resources,
    )
    detector_resources: Object = option(
        "Requests and limits of Node Problem Detector.",
        default={"requests": {"cpu": "20m", "memory": "48Mi"}, "limits": {"memory": "256Mi"}},
        form=forms.resources,
    )
