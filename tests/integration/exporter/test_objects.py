"""A real API server on the exporter's objects."""

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import (
    CONFIG_MAP,
    DAEMON_SET,
    NAMESPACE,
    Kind,
)
from ansible_collections.metalwake.k8s.plugins.module_utils.names import gpu_label
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.gpu_exporter import plan
from ansible_collections.metalwake.k8s.plugins.plugin_utils.install import apply_plan
from lab.host import eventually
from lab.samples import make_gpu
from tests.support import make_machine, make_site, role_settings

CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", namespaced=False)
GROUP = "monitoring.coreos.com"


@pytest.fixture
def changes(cluster, namespace):
    machine = make_machine("gpu1", gpus=[make_gpu()], labels={gpu_label("nvidia"): "true"})

    def apply(**settings):
        site = make_site([machine], cluster, namespace=namespace)
        return apply_plan(site, "gpu_exporter", plan(site, role_settings("gpu_exporter", **settings))).changes

    return apply


@pytest.fixture
def install_operator_kinds(cluster):
    """Stands in for the Prometheus Operator's definitions, without their schemas."""
    names = {kind: f"{kind.lower()}s" for kind in ("ServiceMonitor", "PrometheusRule")}
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": "v1", "served": True, "storage": True, "schema": schema}]

    def served():
        return cluster.kinds(f"{GROUP}/v1", refresh=True)

    def install():
        for kind, plural in names.items():
            spec = {"group": GROUP, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}}
            cluster.create(CRD, {"metadata": {"name": f"{plural}.{GROUP}"}, "spec": {**spec, "versions": versions}})
        eventually(lambda: served().keys() == names.keys())
        return served().values()

    yield install
    for plural in names.values():
        cluster.delete(CRD, f"{plural}.{GROUP}")
    eventually(lambda: not served())


def test_an_operator_that_arrives_later_gets_its_objects(cluster, namespace, changes, install_operator_kinds):
    changes()
    assert cluster.get(CONFIG_MAP, "metalwake-gpu-exporter-alerts", namespace)
    kinds = install_operator_kinds()
    assert changes()
    assert changes() == []
    assert [len(cluster.list(kind, namespace)) for kind in kinds] == [1, 1]
    assert not cluster.get(CONFIG_MAP, "metalwake-gpu-exporter-alerts", namespace)
    changes(service_monitor_enabled=False, alerts_enabled=False)
    assert [cluster.list(kind, namespace) for kind in kinds] == [[], []]


def test_a_second_vendor_in_a_machine_replaces_its_daemon_set(cluster, namespace):
    for vendors, suffix in ((["intel"], "-drm"), (["intel", "nvidia"], "-mixed")):
        labels = {gpu_label(vendor): "true" for vendor in vendors}
        site = make_site(
            [make_machine("one", gpus=map(make_gpu, vendors), labels=labels)], cluster, namespace=namespace
        )
        wanted = plan(site, role_settings("gpu_exporter"))
        assert apply_plan(site, "gpu_exporter", wanted).changes
        assert apply_plan(site, "gpu_exporter", wanted).changes == []
        (workload,) = cluster.list(DAEMON_SET, namespace)
        assert workload["metadata"]["name"] == f"metalwake-gpu-exporter{suffix}"


def test_they_apply_settle_and_move_to_another_namespace(cluster, namespace, changes):
    elsewhere = cluster.create(NAMESPACE, {"metadata": {"name": f"{namespace}-monitoring"}})["metadata"]["name"]

    def daemon_sets(where):
        return [workload["metadata"]["name"] for workload in cluster.list(DAEMON_SET, where)]

    assert changes()
    assert changes() == []
    unusual = {"host_network": True, "host": "127.0.0.1", "update_strategy": "OnDelete", "pod_attribution": False}
    assert changes(**unusual, service_account_create=False, image_repository="registry.example/metalwake")
    assert changes(security_context={"capabilities": {"drop": ["ALL"], "add": ["SYS_ADMIN"]}})
    assert daemon_sets(namespace) == ["metalwake-gpu-exporter"]
    assert changes(namespace_override=elsewhere, fullname_override="cards")
    assert (daemon_sets(namespace), daemon_sets(elsewhere)) == ([], ["cards"])
