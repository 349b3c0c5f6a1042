"""What every other component needs: the right cluster, our namespace, and NVIDIA's runtime classes."""

from __future__ import annotations

from ...module_utils.cluster.client import NAMESPACE
from ...module_utils.cluster.run_lease import LEASE, LEASE_NAME
from ...module_utils.errors import MetalwakeError
from ...module_utils.gpu_health.config_maps import delete_all
from ...module_utils.history.config_maps import delete_history
from ..component import Component
from ..images import NEWEST_MINOR, OLDEST_MINOR
from ..manifests import manifest
from ..shared_settings import SharedSettings
from ..site import Plan, Site, is_ours
from .common.nvidia_runtime import RUNTIME_CLASS, NvidiaRuntimes

_POD_SECURITY = "pod-security.kubernetes.io/enforce"


def plan(site: Site, settings: SharedSettings) -> Plan:
    confirm_cluster(site)
    runtimes = NvidiaRuntimes(site)
    result = Plan(objects=runtimes.classes(), node_labels=runtimes.split.node_labels())
    existing = site.cluster.get(NAMESPACE, site.namespace)
    if existing is None or is_ours(existing):
        namespace = manifest("v1", "Namespace", site.namespace)
        # Device plugins mount host paths, which every lower level forbids.
        namespace["metadata"]["labels"][_POD_SECURITY] = "privileged"
        result.objects.append(namespace)
    elif existing["metadata"].get("labels", {}).get(_POD_SECURITY, "privileged") != "privileged":
        raise MetalwakeError(
            f"The namespace {site.namespace} forbids the host paths that device plugins need. "
            f"Label it {_POD_SECURITY}=privileged, or set metalwake_namespace to a new one."
        )
    if not OLDEST_MINOR <= site.minor <= NEWEST_MINOR:
        result.warnings.append(
            f"Images are pinned for Kubernetes 1.{OLDEST_MINOR} to 1.{NEWEST_MINOR}, so 1.{site.minor} gets those of "
            "the nearest version. Set autoscaler_image, descheduler_image and intel_gpu_plugin_image to match it."
        )
    result.warnings += [f"The Node {name}: {problem}" for name, problem in site.stale_node_problems.items()]
    for host, answered in site.left_out.items():
        result.warnings.append(
            f"{host} is left out: the cluster has no Node of its name. Set its metalwake_node_name, or set "
            "metalwake_nodes_group to a group without that host."
            if answered
            else (
                f"{host} is left out: it was not reached, and no facts are stored from an earlier run. Run again "
                "while it is on."
            )
        )
    if away := [machine.host for machine in site.machines if machine.host and not machine.reached]:
        result.notes.append(
            f"Not reached, so the facts from an earlier run are used and changes on the host wait: {', '.join(away)}"
        )
    return result


def before_apply(site: Site, planned: Plan) -> bool:
    """A class's handler cannot be changed, so one of ours that needs another is made anew. Running pods keep theirs."""
    changed = False
    for wanted in (obj for obj in planned.objects if obj["kind"] == RUNTIME_CLASS.name):
        name = wanted["metadata"]["name"]
        existing = site.cluster.get(RUNTIME_CLASS, name)
        if not existing or existing["handler"] == wanted["handler"]:
            continue
        changed = True
        if site.check_mode:
            # The API server would refuse a dry run of the new one while the old one is there.
            planned.warnings.append(f"The RuntimeClass {name} would be replaced by one for {wanted['handler']}.")
            wanted["handler"] = existing["handler"]
        else:
            site.cluster.delete(RUNTIME_CLASS, name, uid=existing["metadata"]["uid"])
    return changed


def before_removal(site: Site) -> bool:
    if not site.check_mode:
        site.cluster.delete(LEASE, LEASE_NAME, site.namespace)
    # These ConfigMaps belong to no role's set, and would remain in a namespace that we did not create.
    had_faults = delete_all(site.cluster, site.namespace, dry_run=site.check_mode)
    return delete_history(site.cluster, site.namespace, dry_run=site.check_mode) or had_faults


def confirm_cluster(site: Site) -> None:
    """Matching has already compared the IDs of each host that answered. One such host proves the cluster."""
    if any(machine.reached for machine in site.machines):
        return
    names = ", ".join(node["metadata"]["name"] for node in site.nodes[:10]) or "none"
    cause = (
        f"no host is one of its Nodes ({names}). Check the kubeconfig's context, or set metalwake_node_name"
        if any(site.left_out.values())
        else "none of the hosts in this run could be read. Check `ansible all -b -m ping`, or include a host that is on"
    )
    raise MetalwakeError(f"Cannot confirm that {site.cluster.url} is the inventory's cluster: {cause}.")


COMPONENT = Component(SharedSettings, plan, before_apply=before_apply, before_removal=before_removal)
