"""What the detector and the keeper may do. RBAC can grant only all Nodes, so admission policies narrow it."""

from __future__ import annotations

import json
from collections.abc import Sequence

from ....module_utils.cluster.client import Object
from ....module_utils.gpu_health.config_maps import NAME_PREFIX
from ....module_utils.names import GPU_FAULT_TAINT, GPU_HEALTH_APP
from ...manifests import binding, manifest, rbac, rule, service_account
from ...site import Site

DAEMON = GPU_HEALTH_APP
DETECTOR = "metalwake-node-problem-detector"
KEEPER = "metalwake-gpu-keeper"
# What 0.1.0 ran in the keeper's place.
TAINTER = "metalwake-gpu-tainter"

_RBAC = "rbac.authorization.k8s.io/v1"
_ADMISSION = "admissionregistration.k8s.io/v1"
_METADATA = ("metadata.?labels", "metadata.?annotations", "metadata.?finalizers", "metadata.?ownerReferences")


def detector_access(site: Site) -> list[Object]:
    own_node = "request.userInfo.extra['authentication.kubernetes.io/node-name']"
    has_claim = "'authentication.kubernetes.io/node-name' in request.userInfo.extra"
    # Where the API server puts no node name in a pod's token, there is nothing to go by.
    tests = [f"(!({has_claim}) || object.metadata.name in {own_node})", *map(_unchanged, _METADATA)]
    return [
        service_account(DETECTOR),
        binding(site, DETECTOR, "ClusterRole", "system:node-problem-detector", DETECTOR),
        *_policy(site, DETECTOR, "nodes/status", tests, "the detector may change only the status of its own Node"),
    ]


def keeper_access(site: Site, *, taint: bool) -> list[Object]:
    others = f"spec.?taints.orValue([]).filter(taint, taint.key != '{GPU_FAULT_TAINT}' || taint.effect != 'NoSchedule')"
    fields = (*_METADATA, "spec.?unschedulable", "spec.?providerID", "spec.?podCIDRs", others)
    return [
        *rbac(site, KEEPER, [rule("", "nodes", "get list watch patch" if taint else "list watch")]),
        *_policy(site, KEEPER, "nodes", [*map(_unchanged, fields)], f"the keeper may change only {GPU_FAULT_TAINT}"),
        *history_access(site, KEEPER),
    ]


def history_access(site: Site, account: str, other_config_maps: Sequence[str] = ()) -> list[Object]:
    """Lets an existing account use FaultHistory. It can then write no ConfigMap but the records and those named."""
    name = f"{account}-faults"
    rules = {
        "ClusterRole": [rule("", "pods", "list"), rule("", "events", "create")],
        "Role": [rule("", "configmaps", "get list create patch"), rule("", "pods/log", "get")],
    }
    objects = []
    for kind, granted in rules.items():
        objects += [manifest(_RBAC, kind, name, rules=granted), binding(site, name, kind, name, account)]
    # Other ConfigMaps of this namespace hold scripts that privileged pods run.
    tests = [f"object.metadata.name.startsWith('{NAME_PREFIX}')"]
    tests += [f"object.metadata.name == {json.dumps(other)}" for other in other_config_maps]
    message = f"{account} may write only the ConfigMaps {', '.join([f'{NAME_PREFIX}NODE', *other_config_maps])}"
    return objects + _policy(site, account, "configmaps", [" || ".join(tests)], message, name, ("CREATE", "UPDATE"))


def _unchanged(field: str) -> str:
    return f"object.{field} == oldObject.{field}"


def _policy(
    site: Site,
    account: str,
    resource: str,
    tests: list[str],
    message: str,
    name: str = "",
    operations: Sequence[str] = ("UPDATE",),
) -> list[Object]:
    if not site.serves(_ADMISSION, "ValidatingAdmissionPolicy"):
        return []
    name = name or account
    user = f"system:serviceaccount:{site.namespace}:{account}"
    updates = {"apiGroups": [""], "apiVersions": ["v1"], "operations": list(operations), "resources": [resource]}
    policy = {
        "matchConstraints": {"resourceRules": [updates]},
        "matchConditions": [{"name": "our-account", "expression": f"request.userInfo.username == '{user}'"}],
        "validations": [{"expression": " && ".join(tests), "message": message}],
    }
    enforcement = {"policyName": name, "validationActions": ["Deny"]}
    return [
        manifest(_ADMISSION, "ValidatingAdmissionPolicy", name, spec=policy),
        manifest(_ADMISSION, "ValidatingAdmissionPolicyBinding", name, spec=enforcement),
    ]
