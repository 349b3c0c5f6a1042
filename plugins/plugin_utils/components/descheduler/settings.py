"""The `descheduler_*` variables."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from ....module_utils.cluster.client import Object
from ... import forms
from ...options import ComponentSettings, option

Rule = Literal["restarts", "anti_affinity", "node_affinity", "taints"]


@dataclass(frozen=True, kw_only=True)
class DeschedulerSettings(ComponentSettings):
    """Evict pods that are in the wrong place.

    Runs the descheduler. Its first cycle starts at once, so the defaults are careful. A pod is evicted only if another
    node fits it, and never from C(metalwake_namespace).
    """

    role = "descheduler"

    image: str = option("An image to run instead of the pinned one.", default="", form=forms.IMAGE)
    resources: Object = option(
        "The container's requests and limits.",
        default={"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "512Mi"}},
        form=forms.resources,
    )
    interval: str = option("Time between cycles.", default="60m", form=forms.go_duration)
    dry_run: bool = option("Only log what would be evicted.", default=False)
    rules: list[Rule] = option(
        "The reasons to evict a pod.", default=["restarts", "anti_affinity", "node_affinity", "taints"]
    )
    max_restarts: int = option("A pod with more restarts than this is evicted.", default=100, form=forms.COUNT)
    ignored_taints: list[str] = option(
        "Taints that cause no eviction, as C(key) or C(key=value). A cordon and Metalwake's own taints never cause "
        "one.",
        default=[],
        form=forms.TAINT,
    )
    balance: Literal["auto", "always", "never"] = option(
        "Whether to move pods from busy nodes to idle ones. V(auto) moves them unless an autoscaler runs.",
        default="auto",
    )
    underused_percent: int = option(
        "Balancing moves pods to nodes whose CPU and memory requests are both at most this percentage.",
        default=30,
        form=forms.PERCENT,
    )
    overused_percent: int = option(
        "Balancing moves pods away from nodes whose CPU or memory requests are above this percentage.",
        default=60,
        form=forms.PERCENT,
    )
    protected_namespaces: list[str] = option(
        "Namespaces whose pods are never evicted.",
        default=["kube-system", "longhorn-system", "logging"],
        form=forms.NAMESPACE,
    )
    spare_gpu_pods: bool = option(
        "Never evict a GPU pod. Any other pod then needs room on a node without a GPU to be evicted.", default=True
    )
    spare_pods_with_volumes: bool = option(
        "Never evict a pod with a volume claim. A pod with local storage is never evicted in any case.", default=True
    )
    remove_admission_failures: bool = option(
        "Delete pods that failed because they started before their device plugin.", default=False
    )
    min_pod_age: str = option(
        "Pods younger than this are not evicted. Needs Kubernetes 1.31.", default="5m", form=forms.go_duration
    )
    max_evictions: int = option("The most evictions in one cycle. Needs Kubernetes 1.31.", default=20, form=forms.COUNT)
    max_evictions_per_node: int = option("The most evictions from one node in one cycle.", default=5, form=forms.COUNT)
    max_evictions_per_namespace: int = option(
        "The most evictions from one namespace in one cycle.", default=10, form=forms.COUNT
    )
    metrics: bool = option("Create a Service, and a ServiceMonitor where the Prometheus Operator runs.", default=True)
