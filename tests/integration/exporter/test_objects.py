"""A real API server on the exporter's objects."""

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import DAEMON_SET, NAMESPACE
from ansible_collections.metalwake.k8s.plugins.module_utils.names import gpu_label
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.gpu_exporter import plan
from ansible_collections.metalwake.k8s.plugins.plugin_utils.install import realize
from tests.support import make_gpu, make_machine, make_site, role_settings


def test_they_apply_settle_and_move_to_another_namespace(cluster, namespace):
    machine = make_machine("gpu1", gpus=[make_gpu()], labels={gpu_label("nvidia"): "true"})
    elsewhere = cluster.create(NAMESPACE, {"metadata": {"name": f"{namespace}-monitoring"}})["metadata"]["name"]

    def changes(**settings):
        site = make_site([machine], cluster, namespace=namespace)
        return realize(site, "gpu_exporter", plan(site, role_settings("gpu_exporter", **settings))).changes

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
