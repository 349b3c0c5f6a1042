"""Which bundles of earlier versions can be deleted.

An old pod stays on a sleeping node, and on a node that a halted rollout has not reached. It mounts its bundle again
after each boot, so that bundle must stay too.
"""

from __future__ import annotations

from ...module_utils.cluster.client import NODE, POD, Object
from ...module_utils.cluster.members import Ref
from ...module_utils.cluster.nodes import is_awake
from ...module_utils.cluster.object_set import SyncReport
from ...module_utils.cluster.pods import node_of, pods_of
from ..site import Site
from .build import is_bundle_name


def is_bundle(ref: Ref) -> bool:
    """Also true for the Secret that goes with a bundle, which the same pods read when they start."""
    return ref.kind in ("ConfigMap", "Secret") and is_bundle_name(ref.name)


def unused_bundles(site: Site, applied: SyncReport) -> set[Ref]:
    """Which of the old bundles that `applied` kept can go. Call it once the rollout has finished."""
    if not applied.kept:
        return set()
    asleep = {node["metadata"]["name"] for node in site.cluster.list(NODE) if not is_awake(node)}
    outgoing = {
        pod["metadata"]["uid"] for one in _outgoing_workloads(site, applied) for pod in pods_of(site.cluster, one)
    }

    def may_start_again(pod: Object) -> bool:
        # On an awake node such a pod is gone in a moment. Counting it would make the next run report a change.
        leaving = "deletionTimestamp" in pod["metadata"] or pod["metadata"]["uid"] in outgoing
        return pod["status"]["phase"] not in ("Succeeded", "Failed") and (node_of(pod) in asleep or not leaving)

    pods = (pod for namespace in {ref.namespace for ref in applied.kept} for pod in site.cluster.list(POD, namespace))
    return applied.kept - {ref for pod in pods if may_start_again(pod) for ref in _references(pod)}


def _outgoing_workloads(site: Site, applied: SyncReport) -> list[Object]:
    """The workloads whose present pods are about to go: deleted ones, and in check mode those that would roll out."""
    found = [change.before for change in applied.changes if change.before and change.after is None]
    if site.check_mode:
        found += filter(_replaces_its_pods, applied.objects)
    return [obj for obj in found if obj.get("kind") in ("DaemonSet", "Deployment")]


def _replaces_its_pods(obj: Object) -> bool:
    return bool(obj.get("spec", {}).get("updateStrategy", {}).get("type") != "OnDelete")


def _references(pod: Object) -> list[Ref]:
    spec, namespace = pod["spec"], pod["metadata"]["namespace"]
    config_maps = [volume["configMap"]["name"] for volume in spec.get("volumes", []) if "configMap" in volume]
    sources = [source for container in spec.get("initContainers", []) for source in container.get("envFrom", [])]
    return [
        *(Ref("", "ConfigMap", namespace, name) for name in config_maps),
        *(Ref("", "Secret", namespace, source["secretRef"]["name"]) for source in sources if "secretRef" in source),
    ]
