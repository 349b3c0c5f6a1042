"""The exporter's pod: a container that serves HTTP without root, and a second one for what needs root."""

from __future__ import annotations

from typing import NamedTuple

from ....module_utils import names
from ....module_utils.cluster.client import Object
from ....module_utils.durations import parse_duration
from ....module_utils.errors import MetalwakeError
from ...manifests import TOLERATE_ALL, environment, hardened, host_path, literal, mount, texts
from ...service_pod import ServicePod
from ...site import SiteMachine
from ..common.gpu_driver import DRIVER_ENVIRONMENT, PAUSE_MOUNT, PAUSE_VOLUME
from .settings import ExporterSettings

_SHARED_DIR = "/run/metalwake/allocations"
_ALLOCATIONS = f"--allocations-file={_SHARED_DIR}/allocations.json"
_FDINFO = f"--fdinfo-socket={_SHARED_DIR}/fdinfo.sock"
# It holds only links, whose names tell each container's pod. The logs themselves are elsewhere.
_CONTAINER_LINKS = "/var/log/containers"
_POD_RESOURCES_DIR = "/var/lib/kubelet/pod-resources"
# For the names of users and of the operating system, which are the machine's and not the image's.
_HOST_FILES = {"users": "/etc/passwd", "os-release": "/etc/os-release"}
_OWN_TAINTS = (names.GPU_FAULT_TAINT, names.AUTOSCALER_HARD_TAINT)


class Reads(NamedTuple):
    """Which of a node's GPUs a pod reads."""

    nvidia: bool
    others: bool


def seconds(name: str, text: str) -> float:
    value = parse_duration(text)
    if value < 0.001:
        raise MetalwakeError(f"gpu_exporter_{name} must be at least 1ms.")
    return value


def pod_resources_dir(machine: SiteMachine) -> str:
    """Where the kubelet's root is not among the facts, it is taken to be where the distribution puts it."""
    if (kubelet := machine.hardware.get("kubelet")) and kubelet["root_dir"]:
        return f"{kubelet['root_dir']}/pod-resources"
    if "k0s" in machine.node["status"]["nodeInfo"].get("kubeletVersion", ""):
        return "/var/lib/k0s/kubelet/pod-resources"
    if "microk8s.io/cluster" in machine.labels:
        return f"/var/snap/microk8s/common{_POD_RESOURCES_DIR}"
    return _POD_RESOURCES_DIR


def pod_spec(settings: ExporterSettings, code: ServicePod, kubelet_dir: str, reads: Reads) -> Object:
    containers = [_exporter(settings, code, reads)]
    volumes = [
        *code.volumes,
        PAUSE_VOLUME,
        *(host_path(name, path, "File") for name, path in _HOST_FILES.items()),
    ]
    if settings.pod_attribution:
        containers.append(_helper(settings, code, reads))
        volumes += [
            # With a wrong folder the pod still runs, but cannot say which pod holds which GPU.
            host_path("pod-resources", kubelet_dir, "DirectoryOrCreate"),
            host_path("containers", _CONTAINER_LINKS, "DirectoryOrCreate"),
            {"name": "allocations", "emptyDir": {"medium": "Memory"}},
        ]
    tolerations = list(settings.tolerations)
    if TOLERATE_ALL[0] not in tolerations:
        tolerations += [{"key": taint, "operator": "Exists"} for taint in _OWN_TAINTS]
    pull = {"imagePullPolicy": settings.image_pull_policy}
    optional = {
        "initContainers": [{**container, **pull} for container in code.init_containers],
        "nodeSelector": texts(settings.node_selector),
        "affinity": settings.affinity,
        "hostPID": settings.host_pid,
        "hostNetwork": settings.host_network,
        "dnsPolicy": settings.host_network and "ClusterFirstWithHostNet",
    }
    return {
        "containers": [{**container, **pull} for container in containers],
        "volumes": volumes,
        "tolerations": tolerations,
        **{key: value for key, value in optional.items() if value},
    }


def _reads_fdinfo(settings: ExporterSettings, reads: Reads) -> bool:
    return reads.others and settings.pod_attribution and settings.host_pid


def _exporter(settings: ExporterSettings, code: ServicePod, reads: Reads) -> Object:
    interval, timeout = seconds("interval", settings.interval), seconds("timeout", settings.timeout)
    flags = {
        "host": settings.host,
        "port": settings.port,
        "interval": f"{interval:.3f}",
        "timeout": f"{timeout:.3f}",
        "log-level": settings.log_level,
        "max-processes": settings.max_processes,
        "hostname": settings.hostname_override,
        "nvidia-smi-path": settings.nvidia_smi_path if reads.nvidia else "",
        "vendors": ",".join(one for one in names.GPU_VENDORS if (reads.nvidia if one == "nvidia" else reads.others)),
    }
    arguments = [literal(f"--{flag}={value}") for flag, value in flags.items() if value != ""]
    mounts = [PAUSE_MOUNT, *(mount(name, path, read_only=True) for name, path in _HOST_FILES.items())]
    if settings.later_names:
        arguments.append("--later-names")
    if settings.pod_attribution:
        arguments.append(_ALLOCATIONS)
        mounts += [
            mount("allocations", _SHARED_DIR, read_only=True),
            mount("containers", _CONTAINER_LINKS, read_only=True),
        ]
    if reads.others:
        arguments.append(_FDINFO if _reads_fdinfo(settings, reads) else "--no-fdinfo")
    security = {**hardened(), **settings.security_context}
    # NVIDIA's runtime refuses to start any other container that asks for this.
    may_watch_mig = security.get("privileged") or "SYS_ADMIN" in (security["capabilities"] or {}).get("add", ())
    driver = {**DRIVER_ENVIRONMENT, **({"NVIDIA_MIG_MONITOR_DEVICES": "all"} if may_watch_mig else {})}
    return code.container(
        "exporter",
        "exporter.main",
        arguments,
        env=environment(driver if reads.nvidia else {}, NODE_NAME="spec.nodeName"),
        ports=[{"name": "metrics", "containerPort": settings.port}],
        resources=settings.resources,
        securityContext=security,
        volumeMounts=mounts,
        **_probes(settings),
    )


def _probes(settings: ExporterSettings) -> Object:
    if settings.host not in ("", "0.0.0.0", "::"):
        # The kubelet asks at the pod's address, where nothing may be listening.
        return {}
    ask = {"httpGet": {"path": "/health", "port": "metrics"}, "timeoutSeconds": 5}
    return {
        "startupProbe": {**ask, "periodSeconds": 2, "failureThreshold": 60},
        "livenessProbe": {**ask, "periodSeconds": 20},
    }


def _helper(settings: ExporterSettings, code: ServicePod, reads: Reads) -> Object:
    arguments = [_ALLOCATIONS, f"--interval={seconds('interval', settings.interval):.3f}"]
    security = hardened(user=None)
    if _reads_fdinfo(settings, reads):
        arguments.append(_FDINFO)
        # One capability is needed to list another user's descriptors and one to read them. The runtime's AppArmor
        # profile would allow that only for processes with the same profile, and log a denial for each of the others.
        security = hardened(user=None, capabilities=("DAC_READ_SEARCH", "SYS_PTRACE"))
        security["appArmorProfile"] = {"type": "Unconfined"}
    return code.container(
        "pod-resources",
        "exporter.pod_resources",
        arguments,
        env=environment({"NVIDIA_VISIBLE_DEVICES": "void"} if reads.nvidia else {}),
        resources={"requests": {"cpu": "5m", "memory": "32Mi"}, "limits": {"memory": "256Mi"}},
        securityContext=security,
        volumeMounts=[mount("pod-resources", _POD_RESOURCES_DIR, read_only=True), mount("allocations", _SHARED_DIR)],
    )
