"""The workloads of GPU health: the daemon, the detector and the keeper."""

from __future__ import annotations

from ....module_utils.cluster.client import Object
from ....module_utils.gpu_health.conditions import HEALTH_CONTAINER, VERDICT_DIR
from ....module_utils.names import GPU_FAULT_TAINT, GPU_VENDORS, MAY_REPAIR_LABEL, MAY_SLEEP_LABEL, gpu_label
from ...manifests import (
    NODE_RELABELING,
    TOLERATE_ALL,
    config_volume,
    daemon_set,
    deployment,
    environment,
    hardened,
    host_path,
    metrics_service,
    mount,
    service_monitor,
)
from ...service_pod import ServicePod
from ...site import Site
from ..common import gpu_nodes
from ..common.gpu_driver import DRIVER_ENVIRONMENT, PAUSE_MOUNT, PAUSE_VOLUME
from ..common.nvidia_runtime import NvidiaRuntimes
from .access import DAEMON, DETECTOR, KEEPER
from .expectations import EXPECTATIONS
from .monitors import CONFIG_DIR, MONITORS, SOCKET_NAME, Monitors
from .settings import GpuHealthSettings

_EXPECTATIONS_DIR = "/metalwake/expectations"
_HOST_USR = "/host/usr"
_RECURSIVE_READ_ONLY_MINOR = 31
_METRICS_PORT = 20257
_NODE_CRITICAL = {"tolerations": TOLERATE_ALL, "priorityClassName": "system-node-critical"}
# A cluster whose only always-on nodes are its control plane, or whose only workers have GPUs, must have room for it.
_KEEPER_TOLERATES = (
    GPU_FAULT_TAINT,
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
    "CriticalAddonsOnly",
    "nvidia.com/gpu",
    "amd.com/gpu",
)
_VERDICTS = host_path("verdicts", VERDICT_DIR, "DirectoryOrCreate")
# Kubernetes lets only a privileged container open a device that no device plugin hands out.
_PRIVILEGED = {"privileged": True, "runAsUser": 0, "readOnlyRootFilesystem": True}


def daemons(
    site: Site, settings: GpuHealthSettings, code: ServicePod, monitors: Monitors, runtimes: NvidiaRuntimes
) -> list[Object]:
    """One DaemonSet for each of NVIDIA's runtime handlers, and one for the nodes that need none."""
    with_nvidia = gpu_nodes.on_nodes_with_nvidia(_daemon_with_nvidia(site, settings, code, monitors))
    specs = {
        runtimes.split.suffix(handler): runtimes.with_driver(with_nvidia, handler)
        for handler in runtimes.split.values(gpu_nodes.with_nvidia(site))
    }
    if gpu_nodes.without_nvidia(site):
        plain = _daemon(settings, code, monitors, ["--no-nvidia"])
        specs[gpu_nodes.WITHOUT_NVIDIA_SUFFIX] = gpu_nodes.on_nodes_without_nvidia(plain)
    return [daemon_set(site, DAEMON + suffix, spec, app=DAEMON) for suffix, spec in specs.items()]


def _daemon_with_nvidia(site: Site, settings: GpuHealthSettings, code: ServicePod, monitors: Monitors) -> Object:
    """It also watches the host's files for an upgrade of the driver."""
    host_usr, usr = f"--host-usr={_HOST_USR}", mount("usr", _HOST_USR, read_only=True)
    # Root could otherwise write to what is mounted below, such as /usr/local, without any capability.
    if _daemon_security(settings) is not _PRIVILEGED and site.minor >= _RECURSIVE_READ_ONLY_MINOR:
        usr["recursiveReadOnly"] = "IfPossible"
    xids = [f"--xid={code}={xid_class.value}" for code, xid_class in sorted(monitors.xid_classes.items())]
    spec = _daemon(settings, code, monitors, [host_usr, *xids])
    (container,) = spec["containers"]
    container["env"] += environment(DRIVER_ENVIRONMENT)
    container["volumeMounts"].append(usr)
    spec["volumes"].append(host_path("usr", "/usr"))
    # It does not ask for the driver, so it starts even where NVIDIA's runtime refuses the daemon.
    driver_check = code.container(
        "check-driver",
        "gpu_health.host_driver",
        [f"--verdict-dir={VERDICT_DIR}", host_usr],
        resources=settings.resources,
        securityContext=_daemon_security(settings),
        volumeMounts=[mount("verdicts", VERDICT_DIR), usr],
    )
    return {**spec, "initContainers": [*spec["initContainers"], driver_check]}


def _daemon(settings: GpuHealthSettings, code: ServicePod, monitors: Monitors, own_arguments: list[str]) -> Object:
    arguments = [
        f"--verdict-dir={VERDICT_DIR}",
        f"--expectations={_EXPECTATIONS_DIR}/$(NODE_NAME)",
        *(f"--{name.replace('_', '-')}={value}" for name, value in monitors.parameters.items()),
        *own_arguments,
    ]
    volumes = [_VERDICTS, PAUSE_VOLUME, config_volume("expectations", EXPECTATIONS)]
    mounts = [mount("verdicts", VERDICT_DIR), PAUSE_MOUNT, mount("expectations", _EXPECTATIONS_DIR, read_only=True)]
    if monitors.external:
        arguments.append(f"--socket={VERDICT_DIR}/{SOCKET_NAME}")
    if not settings.kernel_log:
        arguments.append("--kernel-log=/dev/null")
    if settings.check_tun:
        # The container's own /dev is a copy, made when it started.
        arguments.append("--tun-device=/host/dev/net/tun")
        volumes.append(host_path("tun", "/dev/net", "DirectoryOrCreate"))
        mounts.append(mount("tun", "/host/dev/net"))
    container = code.container(
        HEALTH_CONTAINER,
        "gpu_health.main",
        arguments,
        env=environment({}, NODE_NAME="spec.nodeName"),
        resources=settings.resources,
        securityContext=_daemon_security(settings),
        volumeMounts=mounts,
    )
    return {
        **_NODE_CRITICAL,
        "initContainers": code.init_containers,
        "containers": [container],
        "volumes": [*code.volumes, *volumes],
    }


def _daemon_security(settings: GpuHealthSettings) -> Object:
    return _PRIVILEGED if settings.kernel_log or settings.check_tun else hardened(user=None)


def detector(site: Site, settings: GpuHealthSettings, monitors: Monitors) -> list[Object]:
    """The detector has its own pod, so that it still reports when a broken GPU keeps the daemon from starting."""
    container = {
        "name": "detector",
        "image": site.image("node-problem-detector", settings.external_monitor_image or settings.detector_image),
        "command": ["/node-problem-detector"],
        "args": [
            *monitors.flags(with_stock_monitors=True),
            "--port=0",
            "--prometheus-address=0.0.0.0",
            f"--prometheus-port={_METRICS_PORT}",
        ],
        "env": environment({}, NODE_NAME="spec.nodeName"),
        "ports": [{"name": "metrics", "containerPort": _METRICS_PORT}],
        "readinessProbe": {"tcpSocket": {"port": "metrics"}, "periodSeconds": 3},
        "resources": settings.detector_resources,
        "securityContext": _PRIVILEGED if settings.kernel_log else hardened(user=None),
        "volumeMounts": [mount("verdicts", VERDICT_DIR, read_only=True), mount("monitors", CONFIG_DIR, read_only=True)],
    }
    spec = {
        **_NODE_CRITICAL,
        "serviceAccountName": DETECTOR,
        "containers": [container],
        "volumes": [_VERDICTS, config_volume("monitors", MONITORS)],
    }
    return [
        daemon_set(site, DETECTOR, gpu_nodes.on_nodes_with_gpus(spec), restart_on=monitors.files()),
        metrics_service(DETECTOR, _METRICS_PORT),
        *service_monitor(site, DETECTOR, interval="30s", relabelings=[NODE_RELABELING]),
    ]


def keeper(site: Site, settings: GpuHealthSettings, code: ServicePod) -> Object:
    def without(*labels: str) -> Object:
        return {"matchExpressions": [{"key": label, "operator": "NotIn", "values": ["true"]} for label in labels]}

    # It must neither keep a machine awake nor sleep with one, and it is safer away from the GPUs' workloads.
    places = [
        {"weight": 100, "preference": without(MAY_SLEEP_LABEL)},
        {"weight": 50, "preference": without(gpu_label("nvidia"))},
        {"weight": 25, "preference": without(MAY_REPAIR_LABEL)},
        {"weight": 10, "preference": without(*map(gpu_label, GPU_VENDORS))},
    ]
    arguments = [f"--namespace={site.namespace}", *(["--taint"] if settings.taint else [])]
    resources = {"requests": {"cpu": "5m", "memory": "64Mi"}}
    spec = {
        "serviceAccountName": KEEPER,
        "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": places}},
        "tolerations": [{"key": key, "operator": "Exists"} for key in _KEEPER_TOLERATES],
        "initContainers": code.init_containers,
        "containers": [code.container("keeper", "gpu_health.keeper", arguments, resources=resources)],
        "volumes": code.volumes,
    }
    workload = deployment(site, KEEPER, spec)
    # Its emptyDir would otherwise keep Cluster Autoscaler from putting its machine to sleep.
    workload["spec"]["template"]["metadata"]["annotations"] = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}
    return workload
