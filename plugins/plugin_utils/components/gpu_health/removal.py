"""The detector never removes a condition, and a keeper that is gone removes no taint, so we do."""

from __future__ import annotations

from collections.abc import Collection

from ....module_utils.cluster.client import DAEMON_SET, DEPLOYMENT, NODE, POD, Kind, Object
from ....module_utils.cluster.nodes import condition, edit_node, is_awake
from ....module_utils.errors import MetalwakeError
from ....module_utils.gpu_health.conditions import GPU_CONDITIONS, STALE, TUN_UNAVAILABLE
from ....module_utils.gpu_health.taint import is_tainted, set_taint
from ....module_utils.names import APP_LABEL, SET_LABEL
from ....module_utils.polling import wait_out
from ...site import Site, set_name
from .access import DAEMON, DETECTOR, KEEPER, TAINTER

OUR_TYPES = frozenset(each.type for each in (*GPU_CONDITIONS, STALE, TUN_UNAVAILABLE))
KERNEL_TYPES = frozenset(("KernelDeadlock", "XfsShutdown", "CperHardwareErrorFatal", "ReadonlyFilesystem"))

_BINDING = Kind("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "clusterrolebindings", namespaced=False)
_ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts", namespaced=True)


def _ours(site: Site, kind: Kind, name: str) -> Object | None:
    found = site.cluster.get(kind, name, site.namespace)
    return found if found and found["metadata"].get("labels", {}).get(SET_LABEL) == set_name("gpu_health") else None


def has_our_detector(site: Site) -> bool:
    # Unlike the DaemonSet, the account is still there after a removal that was interrupted.
    return _ours(site, _ACCOUNT, DETECTOR) is not None


def stop_pods(site: Site) -> None:
    """While a pod lives, it may write again what we remove, and the kubelet makes its host directory anew."""
    # Without their bindings, the pods that sleeping nodes still hold can write nothing either.
    bindings = [(_BINDING, name) for name in (DETECTOR, KEEPER, TAINTER)]
    of_daemon = site.cluster.list(DAEMON_SET, site.namespace, labels=f"{APP_LABEL}={DAEMON}")
    daemons = [(DAEMON_SET, obj["metadata"]["name"]) for obj in of_daemon]
    for kind, name in (*bindings, (DAEMON_SET, DETECTOR), *daemons, (DEPLOYMENT, KEEPER), (DEPLOYMENT, TAINTER)):
        if found := _ours(site, kind, name):
            site.cluster.delete(kind, name, site.namespace, uid=found["metadata"]["uid"])
    if left := wait_out(lambda: _running_pods(site), site.shared.wait_timeout):
        raise MetalwakeError(f"The pods {', '.join(left)} do not end. If a GPU driver hangs, reboot that machine.")


def _running_pods(site: Site) -> list[str]:
    pods = site.cluster.list(POD, site.namespace, labels=f"{APP_LABEL} in ({DAEMON},{DETECTOR})")
    awake = {node["metadata"]["name"] for node in site.cluster.list(NODE) if is_awake(node)} if pods else set()
    return [pod["metadata"]["name"] for pod in pods if pod["spec"].get("nodeName") in awake]


def drop_conditions(site: Site, node: Object, types: Collection[str]) -> bool:
    """Every way of reporting sets STALE, so on a Node without it the same names are someone else's."""
    present = sorted(name for name in types if condition(node, name)) if condition(node, STALE.type) else []
    if present and not site.check_mode:
        site.cluster.request(
            "PATCH",
            NODE.path(node["metadata"]["name"], subresource="status"),
            body={"status": {"conditions": [{"type": name, "$patch": "delete"} for name in present]}},
            content_type="application/strategic-merge-patch+json",
        )
    return bool(present)


def remove_taint(site: Site, node: Object) -> bool:
    if is_tainted(node) and not site.check_mode:
        edit_node(site.cluster, node["metadata"]["name"], lambda fresh: set_taint(fresh, wanted=False))
    return is_tainted(node)
