"""The one pod that holds our service and, where machines sleep, Cluster Autoscaler. Also what it may do."""

from __future__ import annotations

from collections.abc import Sequence

from ....module_utils.cluster.client import Object
from ....module_utils.history import config_maps as history
from ....module_utils.names import AUTOSCALER_APP, GPU_FAULT_TAINT, GROUP_LABEL, MAY_REPAIR_LABEL, MAY_SLEEP_LABEL
from ...manifests import config_map, deployment, environment, hardened, literal, mount, rbac, rule, texts
from ...service_pod import service_pod
from ...site import Site
from ..power import secrets_volume
from .settings import AutoscalerSettings
from .stored_config import CONFIG_KEY, ConfigFiles

# glibc keeps freed memory for each thread. With our dozens of mostly idle threads that fills for days, like a leak.
SERVICE_ENVIRONMENT = {"GLIBC_TUNABLES": "glibc.malloc.arena_max=1:glibc.malloc.tcache_count=0"}

_CONFIG, _SECRETS, _RUN = "/etc/metalwake", "/etc/metalwake-power", "/run/metalwake"
_SOCKET = f"unix://{_RUN}/provider.sock"
_READ = "get list watch"
_CLUSTER_RULES = [
    # Cluster Autoscaler updates Nodes, and our service patches them.
    rule("", "nodes", f"{_READ} update patch"),
    rule("", "pods services namespaces replicationcontrollers persistentvolumes persistentvolumeclaims", _READ),
    rule("", "events", "create patch"),
    rule("", "pods/eviction", "create"),
    rule("", "pods/status", "update"),
    rule("apps", "daemonsets replicasets statefulsets", _READ),
    rule("batch", "jobs", _READ),
    rule("certificates.k8s.io", "certificatesigningrequests", "list watch"),
    rule("policy", "poddisruptionbudgets", "list watch"),
    rule("storage.k8s.io", "storageclasses csinodes csidrivers csistoragecapacities volumeattachments", _READ),
    rule("resource.k8s.io", "resourceslices resourceclaims deviceclasses", _READ),
    rule("longhorn.io", "replicas", "list"),
]
_LEASES = rule("coordination.k8s.io", "leases", f"{_READ} create patch delete")
# A server-side apply names what it creates, so the service can write these and no others.
_HISTORY = rule("", "configmaps", "get create patch", history.NAMES)
_NAMESPACE_RULES = [rule("", "configmaps", _READ), _LEASES, _HISTORY]
# The rights that the service needs when it runs without Cluster Autoscaler.
_SERVICE_ALONE_RULES = [
    rule("", "nodes", f"{_READ} patch"),
    rule("", "pods", _READ),
    rule("", "namespaces persistentvolumes persistentvolumeclaims", "get"),
    rule("", "events", "create"),
    rule("", "pods/eviction", "create"),
    rule("longhorn.io", "replicas", "list"),
]
_CONTROL_PLANE_TAINTS = (
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
    "CriticalAddonsOnly",
)


def _flags(site: Site, settings: AutoscalerSettings, machine_count: int) -> list[str]:
    unneeded = settings.unneeded_time
    flags = {
        "cloud-provider": "externalgrpc",
        "cloud-config": f"{_CONFIG}/cloud-config.yaml",
        "namespace": site.namespace,
        "address": f"127.0.0.1:{settings.health_port}",
        # There is never a second pod. With these two off, the pod also needs no rights for them.
        "leader-elect": "false",
        "write-status-configmap": "false",
        "expander": "priority,least-waste",
        "scan-interval": f"{settings.scan_interval}s",
        "frequent-loops-enabled": "true",
        # Any name here ends Cluster Autoscaler's wait for young pods, which is 30 s for NVIDIA pods. The real
        # scheduler's name also closes a race: a pod that the scheduler turns away starts a loop, and that loop's list
        # of pods may not show the verdict yet. The pod would then wait for the next scan.
        "bypassed-scheduler-names": "default-scheduler",
        "new-pod-scale-up-delay": f"{settings.wake_delay}s",
        "max-node-provision-time": f"{settings.provision_time}s",
        "scale-down-unneeded-time": f"{unneeded}s",
        "scale-down-delay-after-add": f"{settings.delay_after_add}s",
        # Cluster Autoscaler's defaults, but never longer than a shortened unneeded time.
        "scale-down-delay-after-failure": f"{min(180, unneeded)}s",
        "unremovable-node-recheck-timeout": f"{min(300, unneeded)}s",
        "scale-down-utilization-threshold": settings.utilization_threshold,
        "scale-down-gpu-utilization-threshold": settings.utilization_threshold,
        "ignore-daemonsets-utilization": "true",
        "enforce-node-group-min-size": "true",
        # A broken machine stays on for repair, and any number of them does not stop the others from scaling.
        "scale-down-unready-enabled": "false",
        "ok-total-unready-count": machine_count + 3,
        # Cluster Autoscaler judges a group by a running member, and remembers that one for years. One machine's fault
        # or temporary taint would keep all the others from being woken.
        "status-taint": GPU_FAULT_TAINT,
        "node-info-cache-expire-time": "1m",
        # With this off, any cordon must be an admin's.
        "cordon-node-before-terminating": "false",
        # An evicted device plugin might not tolerate the taint that its machine carries until the GPUs are back.
        "daemonset-eviction-for-occupied-nodes": "false",
    }
    return [*(f"--{name}={value}" for name, value in flags.items()), *map(literal, settings.extra_args)]


def _affinity(allowed_nodes: Sequence[str], *, repairs: bool) -> Object:
    always_on = [
        {"key": MAY_SLEEP_LABEL, "operator": "NotIn", "values": ["true"]},
        {"key": GROUP_LABEL, "operator": "DoesNotExist"},
        *([{"key": MAY_REPAIR_LABEL, "operator": "DoesNotExist"}] if repairs else []),
    ]
    # A field selector takes a single value.
    named = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]} for name in allowed_nodes]
    terms = [{"matchExpressions": always_on, **term} for term in named or [{}]]
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}


def pod_objects(
    site: Site,
    settings: AutoscalerSettings,
    *,
    image: str,
    config: ConfigFiles,
    sleeper_count: int,
    repairs: bool,
    allowed_nodes: Sequence[str],
) -> list[Object]:
    """With no `allowed_nodes`, the pod may run on any node that is always on."""
    code = service_pod(site, "autoscaler")
    shared_mounts = [mount("config", _CONFIG, read_only=True), mount("socket", _RUN)]
    arguments = [
        f"--config={_CONFIG}/{CONFIG_KEY}",
        f"--address={_SOCKET}",
        f"--secrets-dir={_SECRETS}",
        f"--metrics-address=:{settings.metrics_port}",
    ]
    provider = code.container(
        "provider",
        "autoscaler.main",
        arguments,
        env=environment(SERVICE_ENVIRONMENT),
        ports=[{"name": "metrics", "containerPort": settings.metrics_port}],
        readinessProbe={"tcpSocket": {"port": "metrics"}, "periodSeconds": 2},
        resources=settings.provider_resources,
        volumeMounts=[*shared_mounts, mount("power", _SECRETS, read_only=True), mount("tmp", "/tmp")],
    )
    health = {"httpGet": {"host": "127.0.0.1", "port": settings.health_port, "path": "/health-check"}}
    autoscaler = {
        "name": "cluster-autoscaler",
        "image": image,
        "command": ["/cluster-autoscaler"],
        "args": _flags(site, settings, sleeper_count),
        "readinessProbe": {**health, "periodSeconds": 2, "timeoutSeconds": 5},
        "livenessProbe": {**health, "periodSeconds": 30, "timeoutSeconds": 5},
        "resources": settings.resources,
        "securityContext": hardened(),
        "volumeMounts": shared_mounts,
    }
    pod = {
        "serviceAccountName": AUTOSCALER_APP,
        # A broadcast from the pod network never reaches the LAN.
        "hostNetwork": True,
        "priorityClassName": "system-cluster-critical",
        "securityContext": {"fsGroup": hardened()["runAsGroup"]},
        "nodeSelector": texts(settings.node_selector),
        "affinity": _affinity(allowed_nodes, repairs=repairs),
        "tolerations": [{"key": key, "operator": "Exists"} for key in _CONTROL_PLANE_TAINTS],
        "initContainers": code.init_containers,
        "containers": [provider, autoscaler] if sleeper_count else [provider],
        "volumes": [
            *code.volumes,
            config.volume("config"),
            secrets_volume("power"),
            {"name": "socket", "emptyDir": {}},
            {"name": "tmp", "emptyDir": {}},
        ],
    }
    files = {CONFIG_KEY: config.main, "cloud-config.yaml": f"address: {_SOCKET}\n"}
    rules = (_CLUSTER_RULES, _NAMESPACE_RULES) if sleeper_count else (_SERVICE_ALONE_RULES, [_LEASES, _HISTORY])
    return [
        *rbac(site, AUTOSCALER_APP, *rules),
        *code.objects,
        *config.node_config_maps,
        config_map(AUTOSCALER_APP, files),
        deployment(site, AUTOSCALER_APP, pod, restart_on=files | config.node_files),
    ]
