"""The descheduler's policy, in the words that a given release understands."""

from __future__ import annotations

from ....module_utils.cluster.client import Object
from ....module_utils.durations import parse_duration
from ....module_utils.errors import MetalwakeError
from ....module_utils.names import AUTOSCALER_HARD_TAINT, GPU_FAULT_TAINT, GPU_RESOURCE_DOMAINS, GPU_VENDORS, gpu_label
from ...site import Site
from .settings import DeschedulerSettings, Rule

_GPU_RESOURCES = tuple(GPU_RESOURCE_DOMAINS.values())
# Each of these means "send no new pods here", not "leave".
_IGNORED_TAINTS = ("node.kubernetes.io/unschedulable", AUTOSCALER_HARD_TAINT, GPU_FAULT_TAINT)


def build_policy(site: Site, settings: DeschedulerSettings, release: int, balance: bool) -> Object:
    """`release` is the descheduler's minor version."""
    if parse_duration(settings.interval) < 1:
        raise MetalwakeError("descheduler_interval must be 1s or more, or one cycle would follow another at once.")
    spared = {"exclude": sorted({*settings.protected_namespaces, site.namespace})}
    rules = {name: {**arguments, "namespaces": spared} for name, arguments in _rules(settings).items()}
    balancers = {"LowNodeUtilization": {**_thresholds(settings), "evictableNamespaces": spared}} if balance else {}
    profiles = [_profile("metalwake", _evictor(site, settings, release), rules, balancers)]
    if settings.remove_admission_failures:
        # These pods are dead already, so none of the protections that keep a pod running applies.
        failed = {"reasons": ["UnexpectedAdmissionError"], "minPodLifetimeSeconds": 0, "namespaces": spared}
        profiles.append(_profile("admission-failures", {}, {"RemoveFailedPods": failed}, {}))
    caps = {
        "maxNoOfPodsToEvictPerNode": settings.max_evictions_per_node,
        "maxNoOfPodsToEvictPerNamespace": settings.max_evictions_per_namespace,
        **({"maxNoOfPodsToEvictTotal": settings.max_evictions} if release >= 31 else {}),
    }
    return {"apiVersion": "descheduler/v1alpha2", "kind": "DeschedulerPolicy", **caps, "profiles": profiles}


def _profile(name: str, evictor: Object, rules: Object, balancers: Object) -> Object:
    configs = {"DefaultEvictor": evictor, **rules, **balancers}
    return {
        "name": name,
        "pluginConfig": [{"name": plugin, "args": arguments} for plugin, arguments in configs.items()],
        "plugins": {"deschedule": {"enabled": list(rules)}, "balance": {"enabled": list(balancers)}},
    }


def _rules(settings: DeschedulerSettings) -> dict[str, Object]:
    # The plugin evicts at its threshold; our variable is the most that a pod may have.
    restarts = {"podRestartThreshold": settings.max_restarts + 1, "includingInitContainers": True}
    known: dict[Rule, tuple[str, Object]] = {
        "restarts": ("RemovePodsHavingTooManyRestarts", restarts),
        "anti_affinity": ("RemovePodsViolatingInterPodAntiAffinity", {}),
        "node_affinity": (
            "RemovePodsViolatingNodeAffinity",
            {"nodeAffinityType": ["requiredDuringSchedulingIgnoredDuringExecution"]},
        ),
        "taints": (
            "RemovePodsViolatingNodeTaints",
            {"excludedTaints": [*_IGNORED_TAINTS, *settings.ignored_taints]},
        ),
    }
    return dict(known[rule] for rule in settings.rules)


def _thresholds(settings: DeschedulerSettings) -> Object:
    low, high = settings.underused_percent, settings.overused_percent
    if low > high:
        raise MetalwakeError(
            f"descheduler_underused_percent ({low}) must not be above descheduler_overused_percent ({high})."
        )
    return {"thresholds": {"cpu": low, "memory": low}, "targetThresholds": {"cpu": high, "memory": high}}


def _evictor(site: Site, settings: DeschedulerSettings, release: int) -> Object:
    evictor: Object = {"nodeFit": True}
    if release >= 31:
        evictor["minPodAge"] = settings.min_pod_age
    if settings.spare_pods_with_volumes:
        evictor |= {"podProtections": {"extraEnabled": ["PodsWithPVC"]}} if release >= 34 else {"ignorePvcPods": True}
    if settings.spare_gpu_pods:
        # The descheduler has no such protection. But a pod is evicted only if it fits one of the nodes selected
        # here, and a GPU pod fits no node without a GPU. The rules still look at the pods of every node.
        evictor["nodeSelector"] = ",".join(_without_gpus(site))
    return evictor


def has_gpu(node: Object) -> bool:
    offered = (name for name, count in node["status"]["capacity"].items() if count != "0")
    return _is_labelled(node) or any(name.startswith(_GPU_RESOURCES) for name in offered)


def _is_labelled(node: Object) -> bool:
    return any(gpu_label(vendor) in node["metadata"]["labels"] for vendor in GPU_VENDORS)


def _without_gpus(site: Site) -> list[str]:
    unlabelled = [node for node in site.nodes if has_gpu(node) and not _is_labelled(node)]
    names = ",".join(sorted(node["metadata"]["labels"]["kubernetes.io/hostname"] for node in unlabelled))
    others = [f"kubernetes.io/hostname notin ({names})"] if names else []
    return [*(f"!{gpu_label(vendor)}" for vendor in GPU_VENDORS), *others]
