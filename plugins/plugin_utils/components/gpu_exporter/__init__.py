"""The GPU exporter on GPU nodes, with the dashboard and alert rules for GPUs and sleeping machines."""

from __future__ import annotations

import json
import re
from statistics import mode

import yaml

from ....module_utils.cluster.client import NAMESPACE, Object
from ....module_utils.errors import MetalwakeError
from ....module_utils.names import POD_RESOURCES_LABEL
from ...component import Component
from ...manifests import (
    NODE_RELABELING,
    PROMETHEUS_OPERATOR,
    bulk_config_map,
    config_map,
    daemon_set,
    manifest,
    metrics_service,
    service_account,
    service_monitor,
    texts,
)
from ...paths import COLLECTION_ROOT
from ...service_pod import ServicePod, service_pod
from ...site import Plan, Site, SiteMachine
from ..common.gpu_nodes import with_nvidia
from ..common.variants import Split, narrowed
from .dashboard import build_dashboard
from .placement import Placement
from .pod import pod_resources_dir, pod_spec, seconds
from .settings import ExporterSettings

ALERTS = COLLECTION_ROOT / "roles/gpu_exporter/files/alerts.yml"
# The alert rules know the exporter by this, whatever its objects are called.
_JOB = "metalwake-gpu-exporter"
_LONGEST_LABEL = 63
_OTHER_EXPORTERS = ("dcgm-exporter", "gpu-operator", "nvidia-gpu-list-exporter", "nvidia_gpu_exporter")


def plan(site: Site, settings: ExporterSettings) -> Plan:
    name = settings.fullname_override or f"metalwake-{settings.name_override or 'gpu-exporter'}"
    _check(site, settings, name)
    result = Plan(objects=[*_dashboard(settings, name), *_alerts(site, settings, name)])
    existing = site.existing_install(*_OTHER_EXPORTERS) if with_nvidia(site) else None
    if existing:
        result.notes.append(
            f"The GPU exporter leaves out NVIDIA's GPUs, because {existing} already serves their metrics."
        )
    placement = Placement(site, nvidia=not existing)
    if placement.machines:
        kubelet_dirs = _kubelet_dirs(settings, placement.machines)
        result.not_waited_for = placement.not_waited_for()
        result.node_labels = kubelet_dirs.node_labels()
        result.objects += _workloads(site, settings, name, placement, kubelet_dirs)
        result.objects += _scraping(site, settings, name)
    if settings.namespace_override:
        for obj in result.objects:
            obj["metadata"]["namespace"] = settings.namespace_override
    return result


def _check(site: Site, settings: ExporterSettings, name: str) -> None:
    if not re.fullmatch(r"[a-z]([-a-z0-9]{0,51}[a-z0-9])?", name):
        variable = "fullname_override" if settings.fullname_override else "name_override"
        raise MetalwakeError(
            f"gpu_exporter_{variable} gives the name {name!r}. "
            "Use at most 53 lower-case letters, digits and dashes, and start with a letter."
        )
    if _scrape_timeout(settings) > _scrape_interval(settings):
        raise MetalwakeError(
            "gpu_exporter_service_monitor_scrape_timeout is longer than gpu_exporter_service_monitor_interval, "
            "which Prometheus refuses. Shorten it."
        )
    if settings.image_tag and not settings.image_repository:
        raise MetalwakeError("gpu_exporter_image_tag needs gpu_exporter_image_repository: no image is published.")
    if settings.pod_resources_dir != "auto" and not settings.pod_resources_dir.startswith("/"):
        raise MetalwakeError("gpu_exporter_pod_resources_dir must be an absolute path, or auto.")
    namespace = settings.namespace_override
    if namespace not in ("", site.namespace) and not site.cluster.get(NAMESPACE, namespace):
        raise MetalwakeError(f"gpu_exporter_namespace_override names {namespace}, which does not exist. Create it.")


def _kubelet_dirs(settings: ExporterSettings, machines: list[SiteMachine]) -> Split:
    if settings.pod_resources_dir != "auto" or not settings.pod_attribution:
        return Split(POD_RESOURCES_LABEL, {}, settings.pod_resources_dir)
    found = {machine.name: pod_resources_dir(machine) for machine in machines}
    return Split(POD_RESOURCES_LABEL, found, mode(sorted(found.values())))


def _workloads(
    site: Site, settings: ExporterSettings, name: str, placement: Placement, kubelet_dirs: Split
) -> list[Object]:
    image = ":".join(filter(None, (settings.image_repository, settings.image_tag)))
    code = ServicePod(image) if image else service_pod(site, "exporter")
    objects = list(code.objects)
    account = settings.service_account_name or (name if settings.service_account_create else "default")
    if settings.service_account_create:
        objects.append(service_account(account))
        if settings.service_account_annotations:
            objects[-1]["metadata"]["annotations"] = texts(settings.service_account_annotations)
    for variant, folder in sorted({(placement.variant(m), kubelet_dirs.value_of(m)) for m in placement.machines}):
        pod = narrowed(pod_spec(settings, code, folder, variant.reads), kubelet_dirs.requirements(folder))
        pod = placement.placed(pod, variant)
        pod.update(serviceAccountName=account, automountServiceAccountToken=False)
        suffix = placement.suffix(variant) + kubelet_dirs.suffix(folder)
        workload = daemon_set(site, name[: _LONGEST_LABEL - len(suffix)] + suffix, pod, app=name)
        workload["spec"]["updateStrategy"] = {"type": settings.update_strategy}
        objects.append(workload)
    return objects


def _scraping(site: Site, settings: ExporterSettings, name: str) -> list[Object]:
    objects = [metrics_service(name, settings.port)]
    if settings.service_monitor_enabled:
        objects += service_monitor(
            site,
            name,
            settings.service_monitor_labels,
            interval=_prometheus_duration(_scrape_interval(settings)),
            scrapeTimeout=_prometheus_duration(_scrape_timeout(settings)),
            path=settings.service_monitor_path,
            honorLabels=settings.service_monitor_honor_labels,
            relabelings=[NODE_RELABELING, {"action": "replace", "replacement": _JOB, "targetLabel": "job"}],
        )
    return objects


def _scrape_interval(settings: ExporterSettings) -> float:
    return seconds("service_monitor_interval", settings.service_monitor_interval)


def _scrape_timeout(settings: ExporterSettings) -> float:
    return seconds("service_monitor_scrape_timeout", settings.service_monitor_scrape_timeout)


def _prometheus_duration(length: float) -> str:
    return f"{length:.0f}s" if length == int(length) else f"{length * 1000:.0f}ms"


def _dashboard(settings: ExporterSettings, name: str) -> list[Object]:
    if not settings.dashboard_enabled:
        return []
    holder = bulk_config_map(f"{name}-dashboard", {"metalwake.json": json.dumps(build_dashboard(), indent=1)})
    holder["metadata"]["labels"].update(texts(settings.dashboard_labels))
    return [holder]


def _alerts(site: Site, settings: ExporterSettings, name: str) -> list[Object]:
    if not settings.alerts_enabled:
        return []
    text = ALERTS.read_text(encoding="utf-8")
    if not site.serves(PROMETHEUS_OPERATOR, "PrometheusRule"):
        return [config_map(f"{name}-alerts", {"metalwake.yml": text})]
    rules = manifest(PROMETHEUS_OPERATOR, "PrometheusRule", name, spec=yaml.safe_load(text))
    rules["metadata"]["labels"].update(texts(site.shared.monitor_labels))
    return [rules]


COMPONENT = Component(ExporterSettings, plan)
