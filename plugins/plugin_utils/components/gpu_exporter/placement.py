"""Which kind of exporter pod each node gets. No pod has a runtime or a privilege that its node's GPUs do not need."""

from __future__ import annotations

from typing import NamedTuple

from ....module_utils.cluster.client import Object
from ....module_utils.names import GPU_VENDORS, gpu_label
from ...site import Site, SiteMachine
from ..common.gpu_driver import without_nvidia_driver
from ..common.gpu_nodes import (
    WITHOUT_NVIDIA_SUFFIX,
    on_nodes_with_nvidia,
    on_nodes_without_nvidia,
    vendors_of,
    with_gpus,
)
from ..common.nvidia_runtime import NvidiaRuntimes
from ..common.variants import narrowed
from .pod import Reads

_OTHERS = tuple(vendor for vendor in GPU_VENDORS if vendor != "nvidia")


class Variant(NamedTuple):
    reads: Reads
    handler: str
    """That of NVIDIA's container runtime, if the pod needs it."""


def _other_gpus(operator: str) -> list[Object]:
    return [{"key": gpu_label(vendor), "operator": operator, "values": ["true"]} for vendor in _OTHERS]


def _on_nodes_with_other_gpus(pod: Object) -> Object:
    return narrowed(pod, *([requirement] for requirement in _other_gpus("In")))


class Placement:
    """Without `nvidia`, NVIDIA's GPUs are left to another exporter."""

    def __init__(self, site: Site, *, nvidia: bool) -> None:
        self._nvidia = nvidia
        self._runtimes = NvidiaRuntimes(site)
        self.machines = [machine for machine in with_gpus(site) if any(self._reads(machine))]

    def variant(self, machine: SiteMachine) -> Variant:
        reads = self._reads(machine)
        return Variant(reads, self._runtimes.split.value_of(machine) if reads.nvidia else "")

    def suffix(self, variant: Variant) -> str:
        if not variant.reads.nvidia:
            return WITHOUT_NVIDIA_SUFFIX
        return ("-mixed" if variant.reads.others else "") + self._runtimes.split.suffix(variant.handler)

    def placed(self, pod: Object, variant: Variant) -> Object:
        if not variant.reads.nvidia:
            return on_nodes_without_nvidia(pod) if self._nvidia else _on_nodes_with_other_gpus(pod)
        if variant.reads.others:
            pod = _on_nodes_with_other_gpus(pod)
        elif any(all(self._reads(machine)) for machine in self.machines):
            pod = narrowed(pod, _other_gpus("NotIn"))
        return self._runtimes.with_driver(on_nodes_with_nvidia(pod), variant.handler)

    def not_waited_for(self) -> set[str]:
        return without_nvidia_driver(self._runtimes, [one for one in self.machines if self._reads(one).nvidia])

    def _reads(self, machine: SiteMachine) -> Reads:
        vendors = vendors_of(machine)
        return Reads(self._nvidia and "nvidia" in vendors, any(vendor in _OTHERS for vendor in vendors))
