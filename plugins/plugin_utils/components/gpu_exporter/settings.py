"""The `gpu_exporter_*` variables."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from ....module_utils.cluster.client import Object
from ... import forms
from ...options import ComponentSettings, option


@dataclass(frozen=True, kw_only=True)
class ExporterSettings(ComponentSettings):
    """Serve the metrics of NVIDIA, Intel and AMD GPUs to Prometheus.

    Runs C(metalwake-exporter) on the nodes that have a usable GPU. It leaves out NVIDIA's GPUs where another
    exporter serves them.

    Installs a Grafana dashboard and alert rules for GPUs and sleeping machines.
    """

    role = "gpu_exporter"

    enabled: bool = option(
        "Whether to run the GPU exporter and install its dashboard and alert rules. Switching it off removes them.",
        default=True,
    )
    name_override: str = option(
        "Replaces C(gpu-exporter) in the name of the objects, C(metalwake-gpu-exporter).", default=""
    )
    fullname_override: str = option("Replaces the whole name of the objects.", default="")
    namespace_override: str = option(
        "A namespace to use instead of C(metalwake_namespace). It must exist, and admit pods with host paths.",
        default="",
        form=forms.NAMESPACE,
    )
    image_repository: str = option(
        "An image built from the Containerfile, for the exporter alone. If empty, C(metalwake_services_image) applies.",
        default="",
        form=forms.IMAGE,
    )
    image_tag: str = option("The tag of O(gpu_exporter_image_repository).", default="")
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] = option(
        "When the kubelet pulls the image.", default="IfNotPresent"
    )
    host: str = option("The address to listen on. Use C(::) in an IPv6 cluster.", default="0.0.0.0")
    port: int = option("The port of C(/metrics) and C(/health).", default=8080, form=forms.PORT)
    log_level: Literal["debug", "info", "warn", "error"] = option("How much the exporter logs.", default="info")
    interval: str = option("Time between collections. A bare number is seconds.", default="15s", form=forms.duration)
    timeout: str = option(
        "How long the driver may take to answer before it counts as hung.", default="10s", form=forms.duration
    )
    nvidia_smi_path: str = option("Run this C(nvidia-smi) instead of calling NVML. It gives fewer metrics.", default="")
    hostname_override: str = option(
        "The C(hostname) label on every node. If empty, each Node's name is used.", default=""
    )
    later_names: bool = option(
        "Also serve the metric names that nvidia-gpu-list-exporter has used since its version 1.3.", default=False
    )
    max_processes: int = option(
        "The most processes on a node that get metrics of their own. Those with the most GPU memory come first.",
        default=256,
        form=forms.Number(most=100_000),
    )
    pod_attribution: bool = option(
        "Whether to say which pod holds which GPU, and to find the processes on Intel and AMD GPUs. The utilization "
        "of Intel GPUs is computed from those processes. This adds a container that runs as root.",
        default=True,
    )
    pod_resources_dir: str = option(
        "The kubelet's C(pod-resources) folder. C(auto) takes the one that each node's kubelet uses.",
        default="auto",
    )
    node_selector: Object = option("Labels that a node must have, besides a usable GPU.", default={}, form=forms.labels)
    tolerations: list[Object] = option(
        "The pods' tolerations. Those for Metalwake's own taints are always added.", default=[{"operator": "Exists"}]
    )
    affinity: Object = option("The pods' affinity.", default={})
    resources: Object = option(
        "Requests and limits of the exporter's container.",
        default={"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"cpu": "200m", "memory": "256Mi"}},
        form=forms.resources,
    )
    security_context: Object = option(
        "Keys that replace those of the exporter container's hardened security context.", default={}
    )
    host_network: bool = option("Whether the pods use the node's network.", default=False)
    host_pid: bool = option(
        "Whether the pods see the node's processes. Without it, no process of another pod is reported, and Intel GPUs "
        "have no utilization.",
        default=True,
    )
    update_strategy: Literal["RollingUpdate", "OnDelete"] = option(
        "How the DaemonSet replaces its pods.", default="RollingUpdate"
    )
    service_account_create: bool = option(
        "Whether to create a ServiceAccount. It has no permissions, and its token is not mounted.", default=True
    )
    service_account_name: str = option(
        "The ServiceAccount's name. If empty, it has the name of the other objects, or is C(default) when none is "
        "created.",
        default="",
    )
    service_account_annotations: Object = option("Annotations of the ServiceAccount.", default={}, form=forms.labels)
    service_monitor_enabled: bool = option(
        "Whether to create a ServiceMonitor, where the Prometheus Operator is installed.", default=True
    )
    service_monitor_interval: str = option("Time between scrapes.", default="30s", form=forms.duration)
    service_monitor_scrape_timeout: str = option("How long a scrape may take.", default="10s", form=forms.duration)
    service_monitor_path: str = option("The path that is scraped.", default="/metrics")
    service_monitor_honor_labels: bool = option(
        "Keeps the C(pod), C(namespace) and C(container) labels of the pod that holds a GPU from being renamed to "
        "C(exported_pod) and so on.",
        default=True,
    )
    service_monitor_labels: Object = option(
        "Labels of the ServiceMonitor, besides C(metalwake_monitor_labels).", default={}, form=forms.labels
    )
    dashboard_enabled: bool = option("Whether to install the Grafana dashboard, as a ConfigMap.", default=True)
    dashboard_labels: Object = option(
        "The labels by which Grafana's sidecar finds that ConfigMap.",
        default={"grafana_dashboard": "1"},
        form=forms.labels,
    )
    alerts_enabled: bool = option(
        "Whether to install the alert rules, as a PrometheusRule or, without the Prometheus Operator, a ConfigMap.",
        default=True,
    )
