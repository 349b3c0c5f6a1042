"""Reading the GPU conditions of the lab's Nodes, and reaching their health daemons."""

from __future__ import annotations

import json
from contextlib import suppress

from ansible_collections.metalwake.k8s.plugins.module_utils import names
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import Object
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.nodes import condition
from ansible_collections.metalwake.k8s.plugins.module_utils.gpu_health.conditions import GPU_CONDITIONS, STALE
from lab.client import Lab
from lab.errors import LabError
from lab.host import eventually

PATIENCE = 180
_READERS = 6
_CLEAR = ("python", "-m", "ansible_collections.metalwake.k8s.services.gpu_health.main", "clear")


def node(lab: Lab, name: str = "gpu1") -> Object:
    found: Object = json.loads(lab.kubectl("get", "node", name, "-o", "json"))
    return found


def statuses(lab: Lab, name: str = "gpu1") -> str:
    """One letter each for Unavailable, ResetRequired, HardwareFault, Degraded and MonitorStale."""
    current = node(lab, name)
    return "".join(condition(current, each.type).get("status", "-")[0] for each in (*GPU_CONDITIONS, STALE))


def wait_for(lab: Lab, wanted: str, name: str = "gpu1") -> None:
    eventually(lambda: statuses(lab, name) == wanted, PATIENCE, interval=0.5, what=f"the conditions {wanted}")


def log_until_heard(lab: Lab, name: str, line: str, heard: str) -> None:
    """Writes to the kernel log until the daemon's own log says `heard`, since each line reaches only one reader."""

    def has_heard() -> bool:
        for _reader in range(_READERS):
            lab.machine(name).log_in_kernel(line)
        with suppress(LabError):
            return heard in on_daemon(lab, "logs", "--since=10s", name=name)
        return False

    eventually(has_heard, PATIENCE, interval=0.5, what=f"the health daemon of {name} to log {heard!r}")


def offered_gpus(lab: Lab) -> int:
    return int(node(lab)["status"]["allocatable"].get("nvidia.com/gpu", 0))


def restore_gpu(lab: Lab) -> None:
    """Call it after a fatal XID. NVIDIA's plugin then withdraws the GPU, until the plugin is restarted."""
    eventually(lambda: not offered_gpus(lab), PATIENCE, interval=0.5, what="the withdrawal of gpu1's GPU")
    where = ("-l", f"{names.APP_LABEL}=metalwake-nvidia-gpu-plugin", "--field-selector=spec.nodeName=gpu1")
    lab.kubectl("delete", "pod", "-n", names.DEFAULT_NAMESPACE, *where)
    eventually(lambda: offered_gpus(lab), PATIENCE, interval=0.5, what="gpu1's GPU")


def await_daemon(lab: Lab, name: str) -> None:
    """An XID of the NVML stand-in is lost if it comes before the daemon listens. A harmless one shows when."""

    def has_heard() -> bool:
        lab.machine(name).nvml.xid(0, 13)
        with suppress(LabError):
            return "XID 13" in on_daemon(lab, "logs", name=name)
        return False

    eventually(has_heard, PATIENCE, interval=1, what=f"the health daemon of {name}")


def on_daemon(lab: Lab, verb: str, *arguments: str, name: str = "gpu1") -> str:
    where = ("-l", f"{names.APP_LABEL}=metalwake-gpu-health", f"--field-selector=spec.nodeName={name}")
    pod = lab.kubectl("get", "pod", "-n", names.DEFAULT_NAMESPACE, *where, "-o", "name").strip()
    return lab.kubectl(verb, "-n", names.DEFAULT_NAMESPACE, pod, "-c", "gpu-health", *arguments)


def clear(lab: Lab, name: str = "gpu1") -> str:
    return on_daemon(lab, "exec", "--", *_CLEAR, name=name)
