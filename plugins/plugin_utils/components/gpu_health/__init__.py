"""The GPU health daemon, Node Problem Detector, and the keeper of the faults and their taint."""

from __future__ import annotations

from ....module_utils.cluster.client import NODE
from ....module_utils.gpu_health.conditions import GPU_CONDITIONS, STALE, TUN_UNAVAILABLE, VERDICT_DIR
from ...component import Component
from ...manifests import config_map
from ...service_pod import service_pod
from ...site import Plan, Site
from ..common import gpu_nodes
from ..common.gpu_driver import without_nvidia_driver
from ..common.nvidia_runtime import NvidiaRuntimes
from ..common.xid_classes import read_xid_classes
from . import pods, removal
from .access import detector_access, keeper_access
from .expectations import EXPECTATIONS, expect
from .monitors import CONFIG_DIR, MONITORS, Monitors
from .settings import GpuHealthSettings


def plan(site: Site, settings: GpuHealthSettings) -> Plan:
    existing = _existing_detector(site, settings)
    monitors = Monitors(
        conditions=[*GPU_CONDITIONS, *([TUN_UNAVAILABLE] if settings.check_tun else [])],
        external=bool(settings.external_monitor_image),
        kernel_log=settings.kernel_log,
        on_every_node=bool(existing),
        parameters=_thresholds(settings),
        xid_classes=read_xid_classes(settings.xid_classes),
    )
    expected, warnings = expect(site, settings)
    if not gpu_nodes.with_gpus(site):
        return Plan(objects=[config_map(EXPECTATIONS, expected)] if expected else [], warnings=warnings)
    code = service_pod(site, "gpu-health")
    runtimes = NvidiaRuntimes(site)
    result = Plan(warnings=warnings, not_waited_for=without_nvidia_driver(runtimes, gpu_nodes.with_nvidia(site)))
    result.objects = [
        *code.objects,
        config_map(EXPECTATIONS, expected),
        config_map(MONITORS, monitors.files()),
        *pods.daemons(site, settings, code, monitors, runtimes),
    ]
    if existing and _is_attached(site):
        result.notes.append(
            f"Node Problem Detector already runs ({existing}) and reports GPU health, so Metalwake's is left out."
        )
    elif existing:
        result.notes.append(
            f"Node Problem Detector already runs ({existing}), so Metalwake's is left out. For yours to report GPU "
            f"health, give it a copy of the ConfigMap {site.namespace}/{MONITORS} at {CONFIG_DIR}, the host's "
            f"{VERDICT_DIR} at the same path, and these arguments: {' '.join(monitors.flags())} (docs/gpu-health.md "
            "has the commands)."
        )
    else:
        result.objects += [*detector_access(site), *pods.detector(site, settings, monitors)]
    result.objects += [*keeper_access(site, taint=settings.taint), pods.keeper(site, settings, code)]
    return result


def after_apply(site: Site, settings: GpuHealthSettings) -> bool:
    """Remove the conditions and taints that nothing keeps up to date any more."""
    watched = {machine.name for machine in gpu_nodes.with_gpus(site)}
    abandoned = {has_gpu: _abandoned_types(site, settings, has_gpu) for has_gpu in (False, True)}
    changed = False
    for node in site.nodes:
        has_gpu = node["metadata"]["name"] in watched
        changed |= removal.drop_conditions(site, node, abandoned[has_gpu])
        if not (has_gpu and settings.taint):
            changed |= removal.remove_taint(site, node)
    return changed


def before_removal(site: Site) -> bool:
    types = removal.OUR_TYPES | (removal.KERNEL_TYPES if removal.has_our_detector(site) else set())
    if not site.check_mode:
        removal.stop_pods(site)
    changed = False
    for node in site.cluster.list(NODE):
        changed |= removal.drop_conditions(site, node, types)
        changed |= removal.remove_taint(site, node)
    return changed


def _existing_detector(site: Site, settings: GpuHealthSettings) -> str | None:
    return site.existing_install("node-problem-detector") or (
        None if settings.install_detector else "outside the cluster's pods"
    )


def _is_attached(site: Site) -> bool:
    return site.existing_install("node-problem-detector", argument=STALE.type) is not None


def _abandoned_types(site: Site, settings: GpuHealthSettings, has_gpu: bool) -> frozenset[str]:
    """The conditions that nothing writes on such a node, and that would read as healthy for ever."""
    if site.existing_install("node-problem-detector") and not _is_attached(site):
        return removal.OUR_TYPES
    if _existing_detector(site, settings):
        return frozenset()
    if not has_gpu:
        return removal.OUR_TYPES | removal.KERNEL_TYPES
    tun = frozenset(() if settings.check_tun else [TUN_UNAVAILABLE.type])
    return tun if settings.kernel_log else tun | removal.KERNEL_TYPES


def _thresholds(settings: GpuHealthSettings) -> dict[str, str]:
    thresholds = {
        "temperature_threshold": settings.temperature_threshold,
        "memory_threshold": settings.memory_threshold,
    }
    return {name: str(value) for name, value in thresholds.items() if value}


COMPONENT = Component(GpuHealthSettings, plan, after_apply=after_apply, before_removal=before_removal)
