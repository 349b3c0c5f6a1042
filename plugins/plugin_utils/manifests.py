"""Builders for the Kubernetes objects that several components need. The set's namespace is filled in when applied."""

from __future__ import annotations

import base64
from collections.abc import Mapping, Sequence
from typing import Any

from ..module_utils.cluster.client import Object
from ..module_utils.cluster.diff import checksum
from ..module_utils.names import APP_LABEL, BULK_ANNOTATION, PREFIX
from .site import Site

TOLERATE_ALL = [{"operator": "Exists"}]
"""A waking machine keeps the autoscaler's taint until its devices are advertised, so node agents must ignore it."""

PROMETHEUS_OPERATOR = "monitoring.coreos.com/v1"
NODE_RELABELING = {"action": "replace", "sourceLabels": ["__meta_kubernetes_pod_node_name"], "targetLabel": "node"}

_RBAC = "rbac.authorization.k8s.io"


def manifest(api_version: str, kind: str, name: str, *, app: str = "", **content: Any) -> Object:
    labels = {APP_LABEL: app or name, "app.kubernetes.io/part-of": "metalwake"}
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "labels": labels}, **content}


def config_map(name: str, data: Mapping[str, str]) -> Object:
    return manifest("v1", "ConfigMap", name, data=dict(data))


def bulk_config_map(name: str, data: Mapping[str, str]) -> Object:
    """A ConfigMap whose thousands of lines would drown the rest of a --diff."""
    made = config_map(name, data)
    made["metadata"]["annotations"] = {BULK_ANNOTATION: "true"}
    return made


def secret(name: str, data: Mapping[str, str]) -> Object:
    encoded = {key: base64.b64encode(value.encode()).decode() for key, value in data.items()}
    return manifest("v1", "Secret", name, data=encoded)


def service_account(name: str) -> Object:
    return manifest("v1", "ServiceAccount", name)


def rule(group: str, resources: str, verbs: str, names: Sequence[str] = ()) -> Object:
    """One RBAC rule; `resources` and `verbs` are separated by spaces."""
    granted = {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split()}
    return {**granted, "resourceNames": list(names)} if names else granted


def binding(site: Site, name: str, role_kind: str, role: str, account: str) -> Object:
    return manifest(
        f"{_RBAC}/v1",
        f"{role_kind}Binding",
        name,
        roleRef={"apiGroup": _RBAC, "kind": role_kind, "name": role},
        subjects=[{"kind": "ServiceAccount", "name": account, "namespace": site.namespace}],
    )


def rbac(
    site: Site, name: str, cluster_rules: Sequence[Object] = (), namespace_rules: Sequence[Object] = ()
) -> list[Object]:
    """A ServiceAccount that may do exactly this."""
    objects = [service_account(name)]
    for kind, rules in (("ClusterRole", cluster_rules), ("Role", namespace_rules)):
        if rules:
            objects += [manifest(f"{_RBAC}/v1", kind, name, rules=list(rules)), binding(site, name, kind, name, name)]
    return objects


def hardened(user: int | None = 1000, capabilities: Sequence[str] = ()) -> Object:
    """A container's security context with the least privilege. With no user, it runs as root without capabilities."""
    return {
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"], **({"add": list(capabilities)} if capabilities else {})},
        "seccompProfile": {"type": "RuntimeDefault"},
        **({"runAsNonRoot": True, "runAsUser": user, "runAsGroup": user} if user else {"runAsUser": 0}),
    }


def host_path(name: str, path: str, path_type: str = "") -> Object:
    return {"name": name, "hostPath": {"path": path, "type": path_type}}


def config_volume(name: str, config_map_name: str) -> Object:
    return {"name": name, "configMap": {"name": config_map_name}}


def mount(name: str, path: str, *, read_only: bool = False) -> Object:
    return {"name": name, "mountPath": path, **({"readOnly": True} if read_only else {})}


def environment(values: Mapping[str, str], **field_paths: str) -> list[Object]:
    """Environment variables: plain values, and ones read from the pod, as in `NODE_NAME="spec.nodeName"`."""
    return [
        *({"name": name, "value": literal(value)} for name, value in values.items()),
        *({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}} for name, path in field_paths.items()),
    ]


def literal(text: str) -> str:
    """`text` as an argument or environment value in which the kubelet expands no `$(NAME)`."""
    return text.replace("$", "$$")


def texts(labels: Mapping[str, object]) -> dict[str, str]:
    """Labels or annotations, where YAML may have made a value a boolean or a number."""
    return {key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in labels.items()}


def daemon_set(site: Site, name: str, pod: Object, *, app: str = "", restart_on: object = None) -> Object:
    """`pod` is a pod spec. Its pods restart when `restart_on`, the config that they read only once, changes."""
    workload = _workload(site, "DaemonSet", name, app, pod, restart_on)
    # A container without a probe is Ready as it starts, even if it crashes a second later.
    workload["spec"]["minReadySeconds"] = 10
    return workload


def deployment(site: Site, name: str, pod: Object, *, restart_on: object = None) -> Object:
    """One pod, and never two at a time."""
    workload = _workload(site, "Deployment", name, "", pod, restart_on)
    workload["spec"].update(replicas=1, strategy={"type": "Recreate"})
    return workload


def _workload(site: Site, kind: str, name: str, app: str, pod: Object, restart_on: object) -> Object:
    selector = {APP_LABEL: app or name, "app.kubernetes.io/instance": name}
    spec = {"automountServiceAccountToken": "serviceAccountName" in pod, "enableServiceLinks": False, **pod}
    spec["nodeSelector"] = {"kubernetes.io/os": "linux", **pod.get("nodeSelector", {})}
    if pull_secrets := site.shared.image_pull_secrets:
        spec["imagePullSecrets"] = [{"name": secret_name} for secret_name in pull_secrets]
    for group in spec.keys() & {"containers", "initContainers"}:
        # The end of a failed container's log then reaches the message of a failed wait.
        spec[group] = [{"terminationMessagePolicy": "FallbackToLogsOnError", **container} for container in spec[group]]
    metadata: Object = {"labels": {**selector, "app.kubernetes.io/part-of": "metalwake"}}
    if restart_on is not None:
        metadata["annotations"] = {f"{PREFIX}/config-checksum": checksum(restart_on)}
    template = {"metadata": metadata, "spec": spec}
    return manifest("apps/v1", kind, name, app=app, spec={"selector": {"matchLabels": selector}, "template": template})


def metrics_service(name: str, port: int) -> Object:
    """A Service in front of the container port named `metrics`."""
    ports = [{"name": "metrics", "port": port, "targetPort": "metrics"}]
    return manifest("v1", "Service", name, spec={"selector": {APP_LABEL: name}, "ports": ports})


def service_monitor(site: Site, name: str, labels: Mapping[str, object] | None = None, **endpoint: Any) -> list[Object]:
    """A ServiceMonitor for `metrics_service(name)`, or nothing where the Prometheus Operator is not installed."""
    if not site.serves(PROMETHEUS_OPERATOR, "ServiceMonitor"):
        return []
    spec = {"selector": {"matchLabels": {APP_LABEL: name}}, "endpoints": [{"port": "metrics", **endpoint}]}
    monitor = manifest(PROMETHEUS_OPERATOR, "ServiceMonitor", name, spec=spec)
    monitor["metadata"]["labels"].update(texts({**site.shared.monitor_labels, **(labels or {})}))
    return [monitor]
