"""The GPU health daemon, Node Problem Detector, and the optional tainter."""

from __future__ import annotations

from ...module_utils.cluster.client import CONFIG_MAP, NODE, Object
from ...module_utils.errors import MetalwakeError
from ...module_utils.gpu_health.conditions import GPU_CONDITIONS, STALE, TUN_UNAVAILABLE, VERDICT_DIR
from ...module_utils.gpu_health.expectations import Expectations, parse_expectations
from ...module_utils.gpu_health.xids import parse_overrides
from ...module_utils.names import GPU_FAULT_TAINT, MAY_SLEEP_LABEL, gpu_label
from .. import manifests
from ..manifests import TOLERATE_ALL, config_map, config_volume, environment, hardened, host_path, mount
from ..service_pod import ServicePod, service_pod
from ..site import Machine, Plan, Settings, Site
from . import gpu_health_removal as removal
from .discovery import without_nvidia_driver
from .gpu_driver import DRIVER_ENVIRONMENT, PAUSE_MOUNT, PAUSE_VOLUME
from .gpu_health_access import DAEMON, DETECTOR, TAINTER, detector_access, tainter_access
from .gpu_health_monitors import CONFIG_DIR, SOCKET_NAME, Monitors

MONITORS = f"{DAEMON}-monitors"

_EXPECTATIONS = f"{DAEMON}-expectations"
_EXPECTATIONS_DIR = "/metalwake/expectations"
_METRICS_PORT = 20257
_GPU_LABEL = gpu_label("nvidia")
_ON_GPU_NODES = {
    "nodeSelector": {_GPU_LABEL: "true"},
    "tolerations": TOLERATE_ALL,
    "priorityClassName": "system-node-critical",
}
_VERDICTS = host_path("verdicts", VERDICT_DIR, "DirectoryOrCreate")
# Kubernetes lets only a privileged container open a device that no device plugin hands out.
_PRIVILEGED = {"privileged": True, "runAsUser": 0, "readOnlyRootFilesystem": True}


def plan(site: Site, settings: Settings) -> Plan:
    rival = _rival(site, settings)
    monitors = Monitors(
        conditions=[*GPU_CONDITIONS, *([TUN_UNAVAILABLE] if settings["check_tun"] else [])],
        external=bool(settings["external_monitor_image"]),
        kernel_log=settings["kernel_log"],
        on_every_node=bool(rival),
        parameters=_thresholds(settings),
        xid_classes=parse_overrides(f"{code}={name}" for code, name in settings["xid_classes"].items()),
    )
    machines = site.labelled(_GPU_LABEL)
    expected, warnings = _expect(site, machines)
    if not machines:
        return Plan(warnings=warnings)
    pod = service_pod(site, "gpu-health")
    result = Plan([
        *pod.objects,
        config_map(_EXPECTATIONS, expected),
        config_map(MONITORS, monitors.files()),
        _daemon(site, settings, pod, monitors),
    ], warnings=warnings, excused=without_nvidia_driver(site, machines))  # fmt: skip
    if rival and _is_attached(site):
        result.notes.append(
            f"Node Problem Detector already runs ({rival}) and reports GPU health, so ours is left out."
        )
    elif rival:
        result.notes.append(
            f"Node Problem Detector already runs ({rival}), so ours is left out. For yours to report GPU health, give "
            f"it a copy of the ConfigMap {site.namespace}/{MONITORS} at {CONFIG_DIR}, the host's {VERDICT_DIR} at the "
            f"same path, and these arguments: {' '.join(monitors.flags())} (docs/gpu-health.md has the commands)."
        )
    else:
        result.objects += _detector(site, settings, monitors)
    if settings["taint"]:
        result.objects += [*tainter_access(site), _tainter(site, pod)]
    return result


def after_apply(site: Site, settings: Settings, dry_run: bool) -> bool:
    """Take back what is no longer kept up to date."""
    gpu_nodes = {machine.name for machine in site.labelled(_GPU_LABEL)}
    changed = False
    for node in site.nodes:
        has_gpu = node["metadata"]["name"] in gpu_nodes
        changed |= removal.drop_conditions(site, node, _abandoned_types(site, settings, has_gpu), dry_run)
        if not (has_gpu and settings["taint"]):
            changed |= removal.lift_taint(site, node, dry_run)
    return changed


def before_removal(site: Site, dry_run: bool) -> bool:
    types = removal.OUR_TYPES | (removal.KERNEL_TYPES if removal.has_our_detector(site) else set())
    if not dry_run:
        removal.stop_pods(site)
    changed = False
    for node in site.cluster.list(NODE):
        changed |= removal.drop_conditions(site, node, types, dry_run)
        changed |= removal.lift_taint(site, node, dry_run)
    return changed


def _rival(site: Site, settings: Settings) -> str | None:
    return site.rival("node-problem-detector") or (
        None if settings["install_detector"] else "outside the cluster's pods"
    )


def _is_attached(site: Site) -> bool:
    return site.rival("node-problem-detector", argument=STALE.type) is not None


def _abandoned_types(site: Site, settings: Settings, has_gpu: bool) -> frozenset[str]:
    """The conditions that nothing writes on such a node, and that would read as healthy for ever."""
    if site.rival("node-problem-detector") and not _is_attached(site):
        return removal.OUR_TYPES
    if _rival(site, settings):
        return frozenset()
    if not has_gpu:
        return removal.OUR_TYPES | removal.KERNEL_TYPES
    tun = frozenset(() if settings["check_tun"] else [TUN_UNAVAILABLE.type])
    return tun if settings["kernel_log"] else tun | removal.KERNEL_TYPES


def _thresholds(settings: Settings) -> dict[str, str]:
    for name, highest in (("temperature_threshold", 150), ("memory_threshold", 100)):
        if not 0 <= settings[name] <= highest:
            raise MetalwakeError(f"gpu_health_{name} is {settings[name]}. Give up to {highest}, or 0 for none.")
    return {name: str(settings[name]) for name in ("temperature_threshold", "memory_threshold") if settings[name]}


def _expect(site: Site, watched: list[Machine]) -> tuple[dict[str, str], list[str]]:
    """Each node's expectations, and warnings. Only the user lowers a count, or a run would hide a dead card."""
    stored = (site.cluster.get(CONFIG_MAP, _EXPECTATIONS, site.namespace) or {}).get("data", {})
    expected, warnings = {}, []
    for machine in site.machines:
        before = Expectations()
        if machine.name in stored:
            before = parse_expectations(stored[machine.name].encode(), f"The ConfigMap {_EXPECTATIONS}")
        if machine in watched:
            found = sum(gpu["vendor"] == "nvidia" and gpu["usable"] for gpu in machine.hardware["gpus"])
            gpus = _count(machine, "expected_gpus") or max(found, before.gpus)
            expected[machine.name] = Expectations(gpus, _count(machine, "expected_nvlinks")).dump()
            if found < gpus:
                warnings.append(
                    f"{machine.name} has {found} of {gpus} expected NVIDIA GPUs. "
                    f"If that is as it should be, set gpu_health_expected_gpus to {found} for that host."
                )
        elif before.gpus:
            warnings.append(f"{machine.name} has no usable NVIDIA GPU left, so its GPU conditions are removed.")
    return expected, warnings


def _count(machine: Machine, name: str) -> int:
    value = machine.variable(f"gpu_health_{name}", 0)
    if not str(value).isdecimal():
        raise MetalwakeError(f"gpu_health_{name} of {machine.host} is {value!r}. Give a whole number, 0 or more.")
    return int(value)


def _daemon(site: Site, settings: Settings, pod: ServicePod, monitors: Monitors) -> Object:
    arguments = [
        f"--verdict-dir={VERDICT_DIR}",
        f"--expectations={_EXPECTATIONS_DIR}/$(NODE_NAME)",
        *(f"--{name.replace('_', '-')}={value}" for name, value in monitors.parameters.items()),
        *(f"--xid={code}={xid_class.value}" for code, xid_class in sorted(monitors.xid_classes.items())),
    ]
    volumes = [
        _VERDICTS,
        PAUSE_VOLUME,
        config_volume("expectations", _EXPECTATIONS),
    ]
    mounts = [
        mount("verdicts", VERDICT_DIR),
        PAUSE_MOUNT,
        mount("expectations", _EXPECTATIONS_DIR, read_only=True),
    ]
    if monitors.external:
        arguments.append(f"--socket={VERDICT_DIR}/{SOCKET_NAME}")
    if not settings["kernel_log"]:
        arguments.append("--kernel-log=/dev/null")
    if settings["check_tun"]:
        # The container's own /dev is a copy, made when it started.
        arguments.append("--tun-device=/host/dev/net/tun")
        volumes.append(host_path("tun", "/dev/net", "DirectoryOrCreate"))
        mounts.append(mount("tun", "/host/dev/net"))
    container = pod.container(
        "gpu-health",
        "gpu_health.main",
        arguments,
        env=environment(DRIVER_ENVIRONMENT, NODE_NAME="spec.nodeName"),
        resources=settings["resources"],
        securityContext=_PRIVILEGED if settings["kernel_log"] or settings["check_tun"] else hardened(user=None),
        volumeMounts=mounts,
    )
    spec = {
        **_ON_GPU_NODES,
        **({"runtimeClassName": site.nvidia_runtime_class} if site.nvidia_runtime_class else {}),
        "initContainers": pod.init_containers,
        "containers": [container],
        "volumes": [*pod.volumes, *volumes],
    }
    return manifests.daemon_set(site, DAEMON, spec, restart_on=pod.version)


def _detector(site: Site, settings: Settings, monitors: Monitors) -> list[Object]:
    """It has a pod of its own, so that it still reports when a broken GPU keeps the daemon's from starting."""
    container = {
        "name": "detector",
        "image": site.image("node-problem-detector", settings["external_monitor_image"] or settings["detector_image"]),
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
        "resources": settings["detector_resources"],
        "securityContext": _PRIVILEGED if settings["kernel_log"] else hardened(user=None),
        "volumeMounts": [mount("verdicts", VERDICT_DIR, read_only=True), mount("monitors", CONFIG_DIR, read_only=True)],
    }
    spec = {
        **_ON_GPU_NODES,
        "serviceAccountName": DETECTOR,
        "containers": [container],
        "volumes": [_VERDICTS, config_volume("monitors", MONITORS)],
    }
    name_the_node = {"action": "replace", "sourceLabels": ["__meta_kubernetes_pod_node_name"], "targetLabel": "node"}
    return [
        *detector_access(site),
        manifests.daemon_set(site, DETECTOR, spec, restart_on=monitors.files()),
        manifests.metrics_service(DETECTOR, _METRICS_PORT),
        *manifests.service_monitor(site, DETECTOR, interval="30s", relabelings=[name_the_node]),
    ]


def _tainter(site: Site, pod: ServicePod) -> Object:
    def without(label: str) -> Object:
        return {"matchExpressions": [{"key": label, "operator": "NotIn", "values": ["true"]}]}

    # It must neither keep a machine awake nor sleep with one, and it is safer away from the GPUs' workloads.
    places = [
        {"weight": 100, "preference": without(MAY_SLEEP_LABEL)},
        {"weight": 50, "preference": without(_GPU_LABEL)},
    ]
    tolerated = (GPU_FAULT_TAINT, "node-role.kubernetes.io/control-plane")
    resources = {"requests": {"cpu": "5m", "memory": "96Mi"}}
    spec = {
        "serviceAccountName": TAINTER,
        "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": places}},
        "tolerations": [{"key": key, "operator": "Exists", "effect": "NoSchedule"} for key in tolerated],
        "initContainers": pod.init_containers,
        "containers": [pod.container("tainter", "gpu_health.tainter", resources=resources)],
        "volumes": pod.volumes,
    }
    return manifests.deployment(site, TAINTER, spec, restart_on=pod.version)
