"""What the detector and the tainter may do. RBAC can grant only all Nodes, so admission policies narrow it."""

from __future__ import annotations

from ....module_utils.cluster.client import Object
from ....module_utils.names import GPU_FAULT_TAINT
from ...manifests import binding, manifest, rbac, rule, service_account
from ...site import Site

DAEMON = "metalwake-gpu-health"
DETECTOR = "metalwake-node-problem-detector"
TAINTER = "metalwake-gpu-tainter"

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


def tainter_access(site: Site) -> list[Object]:
    others = f"spec.?taints.orValue([]).filter(taint, taint.key != '{GPU_FAULT_TAINT}' || taint.effect != 'NoSchedule')"
    fields = (*_METADATA, "spec.?unschedulable", "spec.?providerID", "spec.?podCIDRs", others)
    return [
        *rbac(site, TAINTER, [rule("", "nodes", "get list watch patch")]),
        *_policy(site, TAINTER, "nodes", [*map(_unchanged, fields)], f"the tainter may change only {GPU_FAULT_TAINT}"),
    ]


def _unchanged(field: str) -> str:
    return f"object.{field} == oldObject.{field}"


def _policy(site: Site, account: str, resource: str, tests: list[str], message: str) -> list[Object]:
    if not site.serves(_ADMISSION, "ValidatingAdmissionPolicy"):
        return []
    user = f"system:serviceaccount:{site.namespace}:{account}"
    updates = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": [resource]}
    policy = {
        "matchConstraints": {"resourceRules": [updates]},
        "matchConditions": [{"name": "our-account", "expression": f"request.userInfo.username == '{user}'"}],
        "validations": [{"expression": " && ".join(tests), "message": message}],
    }
    enforcement = {"policyName": account, "validationActions": ["Deny"]}
    return [
        manifest(_ADMISSION, "ValidatingAdmissionPolicy", account, spec=policy),
        manifest(_ADMISSION, "ValidatingAdmissionPolicyBinding", account, spec=enforcement),
    ]
