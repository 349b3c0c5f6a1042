"""Node labels from hardware facts, and the record of those facts for runs in which the machine is off."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ...module_utils.cluster.client import Object
from ...module_utils.cluster.records import record_object
from ...module_utils.errors import MetalwakeError
from ...module_utils.hardware.model import Hardware
from ...module_utils.names import GPU_VENDORS, MAY_SLEEP_LABEL, PREFIX, SHUT_DOWN_ANNOTATION, TUN_LABEL, gpu_label
from ..component import Component
from ..listing import names_by, some
from ..options import ComponentSettings, option
from ..power.settings import machine_settings, wakes_without_discovery
from ..power.stranding import leaving_nodes, refuse_stranding
from ..site import Plan, Site, SiteMachine
from .common.facts import describe, problems, remarks, schedulable_gpus
from .gpu_health.expectations import lost_vendors

_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_LABEL_KEY = re.compile(rf"([a-z0-9]([-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_NAME}")


@dataclass(frozen=True, kw_only=True)
class DiscoverySettings(ComponentSettings):
    """Label Nodes by their hardware, and remember it.

    Sets the labels that the other roles select nodes by, and removes those that no longer hold.

    Keeps each machine's facts in the cluster, for runs and wakes while it is off.
    """

    role = "discovery"

    enabled: bool = option(
        "Switching it off removes the labels and the remembered facts. The other roles then follow labels that you "
        "set.",
        default=True,
    )
    labels: Object = option(
        "Labels of your own, each with a JMESPath expression over C(metalwake_hardware). Text or a number becomes the "
        "label's value, and any other true result C(true). A false or empty result leaves the label off.",
        default={},
    )


def plan(site: Site, settings: DiscoverySettings) -> Plan:
    result, lost = Plan(), lost_vendors(site)
    for machine in site.machines:
        host = machine.host or machine.records["hardware"]["host"]
        record = {"host": host, "hardware": _stable_facts(machine.hardware)}
        result.objects.append(record_object("hardware", machine.name, record))
        result.node_labels[machine.name] = {
            **_own_labels(machine),
            **_labels_of_lost_gpus(machine, lost.get(machine.name, ())),
            **_rule_labels(record["hardware"], settings.labels),
        }
        result.warnings += [f"{host}: {problem}" for problem in problems(machine.hardware)]
    found = [(describe(one.hardware), one.name) for one in site.machines]
    found += [(remark, one.name) for one in site.machines for remark in remarks(one.hardware)]
    result.notes = [f"{some(names)}: {what}" for what, names in names_by(found).items()]
    result.warnings += _dynamic_allocation(site)
    return result


def _dynamic_allocation(site: Site) -> list[str]:
    kind = site.cluster.kinds("resource.k8s.io/v1").get("DeviceClass")
    names = [obj["metadata"]["name"] for obj in site.cluster.list(kind)] if kind else []
    return [
        f"The DeviceClass {name} hands out GPUs too, and a GPU must not have two owners. "
        "Switch that vendor's plugin off, or keep the two on different nodes."
        for name in names
        if name.startswith("gpu.")
    ]


def _own_labels(machine: SiteMachine) -> dict[str, str]:
    labels = {TUN_LABEL: "true"} if machine.hardware["tun"]["usable"] else {}
    if machine.may_sleep or (machine.host is None and MAY_SLEEP_LABEL in machine.labels):
        labels[MAY_SLEEP_LABEL] = "true"
    for vendor in GPU_VENDORS:
        if gpus := schedulable_gpus(machine.hardware, vendor):
            models = {gpu.get("model") or gpu["device_id"] for gpu in gpus}
            labels[gpu_label(vendor)] = "true"
            labels[gpu_label(vendor, "count")] = str(len(gpus))
            labels[gpu_label(vendor, "model")] = _label_value(models.pop()) if len(models) == 1 else "mixed"
    return labels


def _labels_of_lost_gpus(machine: SiteMachine, vendors: Iterable[str]) -> dict[str, str]:
    """Keep the labels of lost GPUs, so that the health daemon and the device plugin are still there when a GPU comes
    back.
    """
    labels: dict[str, str] = {}
    for vendor in sorted(vendors):
        labels |= {gpu_label(vendor): "true", gpu_label(vendor, "count"): "0"}
        if (model := gpu_label(vendor, "model")) in machine.labels:
            labels[model] = machine.labels[model]
    return labels


def _rule_labels(hardware: object, rules: Mapping[str, str]) -> dict[str, str]:
    import jmespath

    labels = {}
    for key, expression in rules.items():
        if not _LABEL_KEY.fullmatch(key) or key.startswith(f"{PREFIX}/"):
            raise MetalwakeError(
                f"discovery_labels: {key!r} must be a label name outside {PREFIX}/, like example.com/big."
            )
        try:
            value = jmespath.search(str(expression), hardware)
        except (jmespath.exceptions.JMESPathError, TypeError) as error:
            raise MetalwakeError(f"discovery_labels: correct the JMESPath expression of {key}. {error}") from error
        if value is None or value is False or value in ("", [], {}):
            continue
        labels[key] = "true" if isinstance(value, bool | list | dict) else _label_value(str(value))
    return labels


def _label_value(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.]+", "-", text)[:63].strip("-_.")


def _stable_facts(hardware: Hardware) -> dict[str, Any]:
    """The facts, without those that a boot changes or that our own roles change later in the same run."""
    stable: dict[str, Any] = copy.deepcopy(dict(hardware))
    stable.pop("boot_id", None)
    stable["tun"].pop("loaded", None)
    for nic in stable["nics"]:
        nic["wake_on_lan"].pop("enabled", None)
    return stable


def refuse_early(site: Site, settings: DiscoverySettings) -> None:
    """Refuse to forget the facts of a machine that is off, since waking it needs the network cards that are stored
    here.
    """
    if settings.enabled:
        return
    refuse_stranding(site, leaving_nodes(site.nodes, keep=()))
    by_hand = [one for one in site.machines if SHUT_DOWN_ANNOTATION in one.node["metadata"].get("annotations", {})]
    if stranded := [one.name for one in by_hand if not wakes_without_discovery(machine_settings(one))]:
        raise MetalwakeError(
            f"discovery_enabled=false would forget how to wake {', '.join(stranded)}. Wake them first, or give them "
            "power_mac. Nothing was changed."
        )


COMPONENT = Component(DiscoverySettings, plan, refuse_early=refuse_early)
