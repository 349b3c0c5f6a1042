"""Which RuntimeClass gives a pod NVIDIA's driver on each node. A class has one handler, and nodes may differ."""

from __future__ import annotations

from collections import Counter
from functools import cached_property

from ....module_utils.cluster.client import Kind, Object
from ....module_utils.names import NVIDIA_HANDLER_LABEL, gpu_label
from ...manifests import manifest
from ...site import Site, SiteMachine, is_ours
from .variants import Split, narrowed

RUNTIME_CLASS = Kind("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", namespaced=False)

_NVIDIA = "nvidia"
_WELL_KNOWN_HANDLERS = (_NVIDIA, "nvidia-container-runtime")
_CURES = {
    "k3s": "Restart k3s, which looks for the toolkit when it starts. It does not read /etc/containerd.",
    "rke2": "Restart RKE2, which looks for the toolkit when it starts. It does not read /etc/containerd.",
    "k0s": "Add the runtime in a file in /etc/k0s/containerd.d, and restart k0s.",
    "microk8s": "Add the runtime to /var/snap/microk8s/current/args/containerd-template.toml, and restart MicroK8s.",
    "containerd": "Run `nvidia-ctk runtime configure --runtime=containerd --config={config}`, and restart containerd.",
    "cri-o": "Run `nvidia-ctk runtime configure --runtime=crio`, and restart CRI-O.",
}


class NvidiaRuntimes:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._chosen = site.shared.nvidia_runtime_class
        self._machines = [m for m in site.machines if _is_nvidia_node(m)]
        self._handlers = {machine.name: name for machine in self._machines if (name := _nvidia_handler(machine))}

    @cached_property
    def split(self) -> Split:
        """The nodes by handler. A class that the user chose applies to all of them."""
        counts = Counter(sorted(self._handlers.values()))
        # The class nvidia keeps its handler as long as a node has that, since users' pods name the class.
        preferred = (self._existing.get(_NVIDIA, {}).get("handler"), _NVIDIA, *dict(counts.most_common()))
        usual = next((name for name in preferred if name in counts), None) or _NVIDIA
        return Split(NVIDIA_HANDLER_LABEL, self._handlers if self._chosen == "auto" else {}, usual)

    def class_for(self, handler: str) -> str:
        """The class's name, or "" where the default runtime gives a pod the driver."""
        if self._chosen != "auto":
            return self._chosen
        if not self._handlers:
            return _NVIDIA if self._machines and self._is_theirs(_NVIDIA) else ""
        if handler != _NVIDIA and self.is_default(handler):
            return ""
        for name in [_NVIDIA] * (handler == self.split.usual) + [handler] * handler.startswith(f"{_NVIDIA}-"):
            if not self._is_theirs(name) or self._existing[name].get("handler") == handler:
                return name
        return f"metalwake-{handler}"

    def is_default(self, handler: str) -> bool:
        runtimes = [
            m.hardware.get("container_runtime") for m in self._machines if self._handlers.get(m.name) == handler
        ]
        return bool(runtimes) and all(runtime and runtime["default_handler"] == handler for runtime in runtimes)

    def classes(self) -> list[Object]:
        """The RuntimeClasses that we manage. Of the classes that a user may choose, only nvidia is ever created."""
        handlers = {self.split.usual, *self.split.by_node.values()} if self._chosen in ("auto", _NVIDIA) else ()
        return [
            manifest(RUNTIME_CLASS.api_version, RUNTIME_CLASS.name, name, handler=handler)
            for handler in sorted(handlers)
            if (name := self.class_for(handler)) and not self._is_theirs(name)
        ]

    def with_driver(self, pod: Object, handler: str) -> Object:
        """The pod spec for the nodes that have this handler."""
        name = self.class_for(handler)
        return {**narrowed(pod, self.split.requirements(handler)), **({"runtimeClassName": name} if name else {})}

    def obstacle(self, machine: SiteMachine) -> str | None:
        """Why our pods are not expected to get the driver on this machine, and how to fix that."""
        if self._chosen in ("auto", _NVIDIA) and machine.name not in self._handlers:
            return (
                "its container runtime has no handler for NVIDIA's runtime, so pods may not get its GPUs. "
                f"{_cure(machine)}"
            )
        if self._chosen in ("auto", ""):
            return None
        wanted = self._existing[self._chosen].get("handler") if self._is_theirs(self._chosen) else None
        wanted = wanted or (self.split.usual if self._chosen == _NVIDIA else None)
        if wanted and (known := _all_handlers(machine)) and wanted not in known:
            return (
                f"the RuntimeClass {self._chosen} needs the handler {wanted}, and its container runtime has only "
                f"{', '.join(known)}. Add that handler, or set metalwake_nvidia_runtime_class to auto."
            )
        return None

    @cached_property
    def _existing(self) -> dict[str, Object]:
        needed = self._machines or self._chosen == _NVIDIA
        return {obj["metadata"]["name"]: obj for obj in self._site.cluster.list(RUNTIME_CLASS)} if needed else {}

    def _is_theirs(self, name: str) -> bool:
        return name in self._existing and not is_ours(self._existing[name])


def _is_nvidia_node(machine: SiteMachine) -> bool:
    """A node that has lost its last GPU keeps its labels, and its pods need their class when the GPU comes back."""
    has_gpu = any(gpu["vendor"] == _NVIDIA for gpu in machine.hardware["gpus"])
    return has_gpu or gpu_label(_NVIDIA, "count") in machine.labels


def _handlers_on_node(machine: SiteMachine) -> list[str]:
    """The handlers that the kubelet lists for containerd 2 and CRI-O. Used unless the runtime answered in this run."""
    runtime = machine.hardware.get("container_runtime")
    if machine.reached and runtime and runtime["answered"]:
        return []
    return [entry["name"] for entry in machine.node["status"].get("runtimeHandlers", []) if entry.get("name")]


def _all_handlers(machine: SiteMachine) -> list[str]:
    runtime = machine.hardware.get("container_runtime")
    return _handlers_on_node(machine) or (runtime["handlers"] if runtime else [])


def _nvidia_handler(machine: SiteMachine) -> str | None:
    runtime = machine.hardware.get("container_runtime")
    # 0.1.0 remembered only whether there is a handler called nvidia.
    found = runtime["nvidia_handler"] if runtime else _NVIDIA if machine.hardware["nvidia_runtime"]["handler"] else None
    if listed := _handlers_on_node(machine):
        return next((name for name in (found, *_WELL_KNOWN_HANDLERS) if name in listed), None)
    return found


def _cure(machine: SiteMachine) -> str:
    runtime = machine.hardware.get("container_runtime")
    if not runtime or not (owner := runtime["distribution"] or runtime["name"]):
        return "Add it with `nvidia-ctk runtime configure`, and restart the container runtime."
    if runtime["nvidia_awaits_restart"] or runtime["nvidia_handler"]:
        return f"The runtime's config has that handler, but it was added after the runtime started. Restart {owner}."
    return _CURES[owner].format(config=runtime["config"])
