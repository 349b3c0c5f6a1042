"""The autoscaler's plan: its node groups, its config and where its pod may run."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

import yaml

from ....module_utils import autoscaler_config as service_config
from ....module_utils.cluster.client import Object
from ....module_utils.errors import MetalwakeError
from ....module_utils.names import AUTOSCALER_APP, GROUP_LABEL, MAY_REPAIR_LABEL, MAY_SLEEP_LABEL
from ....module_utils.power.config import PowerConfig, dump_config
from ...listing import some
from ...manifests import config_map, metrics_service, service_monitor
from ...site import Plan, Site, SiteMachine
from ..power import enrolled, repairable
from .groups import GPU_LABEL, SHAPE_ANNOTATION, Devices, NodeGroup, devices_of, gpu_type, group_machines, shape
from .pod import pod_objects
from .repair import consent, describe_repairs, limits, refuse_unworkable, repair_access
from .settings import AutoscalerSettings
from .stored_config import files_for, installed_devices

ByName = Mapping[str, PowerConfig]


def looked_after(site: Site) -> tuple[ByName, ByName]:
    """The machines that our service puts to sleep, and those that it repairs."""
    sleepers, repaired = enrolled(site), repairable(site)
    if not ((sleepers or repaired) and site.existing_install("cluster-autoscaler")):
        return sleepers, repaired
    # The existing autoscaler's provider may be our service, run by hand, and two services must never manage one
    # machine.
    return {}, {} if site.existing_install("cluster-autoscaler", argument="externalgrpc") else repaired


def plan(site: Site, settings: AutoscalerSettings) -> Plan:
    refuse_unworkable(site, settings)
    sleepers, repaired = looked_after(site)
    result = _install(site, settings, sleepers, repaired) if sleepers or repaired else Plan()
    if sleepers:
        return result
    existing = site.existing_install("cluster-autoscaler") if enrolled(site) or repairable(site) else None
    what = "Cluster Autoscaler" if repaired else "The autoscaler"
    why = f"the cluster already runs {existing}" if existing else "no host is enrolled to sleep"
    result.notes.append(f"{what} is left out: {why}.")
    if not repaired and repairable(site):
        result.warnings.append(
            f"No machine is repaired, because {existing} uses an externalgrpc provider, which may be a "
            "metalwake-autoscaler of your own. Add `repair` to that one's config."
        )
    return result


def _install(site: Site, settings: AutoscalerSettings, sleepers: ByName, repaired: ByName) -> Plan:
    power = {**repaired, **sleepers}
    if len(power) > service_config.MAX_MACHINES:
        raise MetalwakeError(
            f"{len(power)} hosts may sleep or be repaired, and the autoscaler takes {service_config.MAX_MACHINES} at "
            "most. Take some out of those groups."
        )
    machines = [machine for machine in site.machines if machine.name in power]
    known = installed_devices(site.cluster, site.namespace)
    devices = {machine.name: devices_of(machine, known.get(machine.name)) for machine in machines}
    hosts = {*site.left_out, *(machine.host for machine in site.machines if machine.host)}
    groups = []
    if sleepers:
        _check_times(settings)
        groups = group_machines([one for one in machines if one.name in sleepers], devices, settings.groups, hosts)
    image = site.image("cluster-autoscaler", settings.image)
    result = Plan()
    for group in groups:
        if (group.overrides.min_size or 0) > len(group.machines):
            result.warnings.append(
                f"autoscaler_groups: {group.name} has a min_size of {group.overrides.min_size}, but only "
                f"{len(group.machines)} machines, so none of them ever sleeps."
            )
        result.notes.append(f"Node group {group.name}: {some([machine.name for machine in group.machines])}")
        if len({shape(machine, devices[machine.name]) for machine in group.machines}) > 1:
            result.warnings.append(
                f"The machines of the group {group.name} differ in size, devices, labels or taints, "
                "so the wrong one may be woken for a pod. Split it in autoscaler_groups."
            )
        for machine in group.machines:
            gpu = gpu_type(machine, devices[machine.name], image)
            result.node_labels[machine.name] = {GROUP_LABEL: group.name, **({GPU_LABEL: gpu} if gpu else {})}
            result.node_annotations[machine.name] = {SHAPE_ANNOTATION: shape(machine, devices[machine.name])}
    consents = {
        machine.name: consent(machine, settings, power[machine.name], devices[machine.name], result.warnings)
        for machine in machines
        if machine.name in repaired
    }
    for name in repaired:
        result.node_labels.setdefault(name, {})[MAY_REPAIR_LABEL] = "true"
    config = files_for(_config(site, settings, groups, devices, power, consents, result.warnings))
    allowed_nodes = [] if settings.node_selector else _allowed_nodes(site, power, sleepers, result.warnings)
    result.objects = [
        *pod_objects(
            site,
            settings,
            image=image,
            config=config,
            sleeper_count=len(sleepers),
            repairs=bool(repaired),
            allowed_nodes=allowed_nodes,
        ),
        *([_priorities(groups)] if groups else []),
        metrics_service(AUTOSCALER_APP, settings.metrics_port),
        # Our `node` label names the machine, not the node that the pod is on.
        *service_monitor(site, AUTOSCALER_APP, honorLabels=True),
    ]
    if repaired:
        result.objects += repair_access(site, settings)
        result.notes.append(describe_repairs(repaired))
    return result


def _check_times(settings: AutoscalerSettings) -> None:
    if settings.provision_time <= settings.boot_timeout + settings.device_timeout:
        raise MetalwakeError(
            "autoscaler_provision_time must be above autoscaler_boot_timeout plus autoscaler_device_timeout, "
            "or Cluster Autoscaler gives up on machines that are still booting."
        )


def _config(
    site: Site,
    settings: AutoscalerSettings,
    groups: Sequence[NodeGroup],
    devices: Mapping[str, Devices],
    power: ByName,
    consents: Mapping[str, Object],
    warnings: list[str],
) -> Object:
    """Labels, taints and allocatable are not in here: the service reads them from the Node, which is kept."""
    places: list[tuple[SiteMachine, Object]] = [
        (one, {"group": group.name}) for group in groups for one in group.machines
    ]
    only_repaired = consents.keys() - {machine.name for machine, _place in places}
    places += [(machine, {"sleeps": False}) for machine in site.machines if machine.name in only_repaired]
    config = {
        "version": service_config.FORMAT_VERSION,
        "dryRun": settings.dry_run,
        "gpuLabel": GPU_LABEL,
        "namespace": site.namespace,
        "timing": {
            "boot": settings.boot_timeout,
            "devices": settings.device_timeout,
            "drain": settings.drain_timeout,
            "powerOff": settings.power_off_timeout,
            "holdRecheck": settings.hold_recheck,
            "refusalPause": settings.refusal_pause,
            "quarantine": settings.quarantine_time,
            "stagger": settings.stagger,
        },
        "repair": limits(site, settings) if consents else {"atOnce": settings.repair_at_once},
        "upkeep": {
            "rolloutTime": settings.rollout_time if settings.wake_for_rollouts else 0,
            "certificateLife": settings.certificate_life,
        },
        "nodeGroups": [group.config() for group in groups],
        "nodes": [
            {
                "hostname": machine.name,
                **place,
                "cpu": machine.hardware["cpu"]["count"],
                "memory": machine.hardware["memory"]["total_bytes"],
                "resources": devices[machine.name],
                "watts": machine.settings(settings).idle_watts,
                "power": dump_config(power[machine.name]),
                **({"repair": consents[machine.name]} if machine.name in consents else {}),
            }
            for machine, place in places
        ],
    }
    try:
        parsed = service_config.parse(config)
    except MetalwakeError as error:
        raise MetalwakeError(
            f"The autoscaler's variables produce a config that the autoscaler would refuse: {error}"
        ) from error
    for group, as_parsed in zip(groups, parsed.groups, strict=True):
        mistakes = service_config.size_mistakes(as_parsed, len(group.machines))
        warnings += [f"autoscaler_groups: {group.name}: {mistake}." for mistake in mistakes]
    return config


def _priorities(groups: Sequence[NodeGroup]) -> Object:
    patterns = defaultdict(list)
    for group in groups:
        patterns[group.priority].append(f"^{re.escape(group.name)}$")
    return config_map("cluster-autoscaler-priority-expander", {"priorities": yaml.safe_dump(dict(patterns))})


def _broadcasts(machine: SiteMachine) -> set[str | None]:
    return {address["broadcast"] for nic in machine.hardware["nics"] for address in nic["addresses"]}


def _allowed_nodes(site: Site, power: ByName, sleepers: ByName, warnings: list[str]) -> list[str]:
    """The always-on machines from which the most sleepers' magic packets arrive. Empty where it makes no difference."""
    may_go_down = {*power, *(machine.name for machine in site.labelled(MAY_SLEEP_LABEL))}
    if all(node["metadata"]["name"] in may_go_down for node in site.nodes):
        groups = "the sleep group" + " and the repair group" * any(one.may_repair for one in site.machines)
        raise MetalwakeError(f"The autoscaler needs a node that stays on. Take one host out of {groups}.")
    # If the user chose a broadcast address, routing it is up to the user.
    segments = {
        machine.name: own
        for machine in site.machines
        if (config := power.get(machine.name))
        and not (config.ipmi or config.redfish or config.command)
        and (own := {nic.broadcast for nic in config.wake_on_lan} & _broadcasts(machine))
    }
    missed = {
        always_on.name: [name for name, wanted in segments.items() if wanted.isdisjoint(_broadcasts(always_on))]
        for always_on in site.machines
        if always_on.name not in may_go_down
    }
    if not segments or not missed:
        return []
    # Sleepers first: they are woken every day.
    fewest = min(missed.values(), key=lambda names: (len(sleepers.keys() & names), len(names)))
    if fewest:
        warnings.append(
            f"No always-on node shares a subnet with all the machines that it wakes, so magic packets for "
            f"{some(fewest, most=50)} must be routed. Make sure that they are, or give those machines a BMC."
        )
    return [] if len(fewest) == len(segments) else [name for name, theirs in missed.items() if theirs == fewest]
