"""An upgrade of the exporter on a real API server. The tests play the DaemonSet controller, which does not run here."""

import json
from dataclasses import replace

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import (
    CONFIG_MAP,
    DAEMON_SET,
    NODE,
    POD,
    SECRET,
    ApiError,
)
from ansible_collections.metalwake.k8s.plugins.module_utils.names import gpu_label
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components import gpu_exporter
from ansible_collections.metalwake.k8s.plugins.plugin_utils.install import apply_plan, prune_bundles
from ansible_collections.metalwake.k8s.plugins.plugin_utils.site import Plan
from lab.samples import make_gpu, make_node
from tests.support import make_machine, make_site, role_settings

ROLE, WORKLOAD = "gpu_exporter", "metalwake-gpu-exporter"
FIXED_NAME = "metalwake-exporter-code"


class Exporter:
    """Installed with a bundle called `old`, and with one pod."""

    def __init__(self, cluster, namespace, old):
        self.cluster, self.namespace, self.old = cluster, namespace, old
        self.node = cluster.create(NODE, make_node(f"{namespace}-gpu"))["metadata"]["name"]
        machine = make_machine(self.node, gpus=[make_gpu()], labels={gpu_label("nvidia"): "true"})
        self.site = make_site([machine], cluster, namespace=namespace)
        objects = self.plan().objects
        [self.new] = [obj["metadata"]["name"] for obj in objects if obj.pop("immutable", False)]
        apply_plan(self.site, ROLE, Plan(json.loads(json.dumps(objects).replace(self.new, old))))
        self.start_pod("old")

    def plan(self, **settings):
        return gpu_exporter.plan(self.site, role_settings(ROLE, **settings))

    def start_pod(self, name):
        template = self.cluster.get(DAEMON_SET, WORKLOAD, self.namespace)["spec"]["template"]
        spec = {**template["spec"], "nodeName": self.node, "runtimeClassName": None}
        self.cluster.create(POD, {"metadata": {**template["metadata"], "name": name}, "spec": spec}, self.namespace)

    def roll_out(self):
        # No kubelet confirms the old pod's end, so it stays, terminating.
        self.cluster.delete(POD, "old", self.namespace)
        self.start_pod("new")

    def set_ready(self, status):
        patch = {"status": {"conditions": [{"type": "Ready", "status": status}]}}
        self.cluster.patch(NODE, self.node, patch, subresource="status")

    def run(self, meanwhile=lambda: None, **settings):
        """The changes of one run, which check mode must have predicted without making them."""
        before = self.bundles()
        predicted = self._run(replace(self.site, check_mode=True), self.plan(**settings), lambda: None)
        assert self.bundles() == before
        assert self._run(self.site, self.plan(**settings), meanwhile) == predicted
        return predicted

    def _run(self, site, plan, meanwhile):
        applied = apply_plan(site, ROLE, plan)
        meanwhile()
        changes = applied.changes + prune_bundles(site, ROLE, applied).changes
        return [(change.action, change.subject.rpartition("/")[2]) for change in changes]

    def bundles(self, kind=CONFIG_MAP):
        names = (obj["metadata"]["name"] for obj in self.cluster.list(kind, self.namespace))
        return {name for name in names if name.startswith(FIXED_NAME)}


@pytest.fixture(params=[FIXED_NAME, f"{FIXED_NAME}-0123456789abcdef"], ids=["from 0.1.0", "from a later release"])
def exporter(request, cluster, namespace):
    installed = Exporter(cluster, namespace, request.param)
    yield installed
    cluster.delete(NODE, installed.node)


def test_on_an_awake_fleet_the_upgrade_itself_deletes_the_old_bundle(exporter, cluster, namespace):
    changes = exporter.run(exporter.roll_out)
    assert changes == [("created", exporter.new), ("updated", WORKLOAD), ("deleted", exporter.old)]
    assert exporter.run() == []
    assert (exporter.bundles(), exporter.bundles(SECRET)) == ({exporter.new}, {FIXED_NAME})
    with pytest.raises(ApiError, match="immutable"):
        cluster.patch(CONFIG_MAP, exporter.new, {"data": {"bootstrap.py": ""}}, namespace)


def test_a_sleepers_pod_keeps_its_bundle_until_it_is_replaced(exporter):
    exporter.set_ready("Unknown")
    exporter.run()
    exporter.roll_out()
    assert exporter.run() == []
    assert exporter.bundles() == {exporter.old, exporter.new}
    exporter.set_ready("True")
    assert exporter.run() == [("deleted", exporter.old)]


def test_a_halted_rollout_keeps_the_old_bundle_and_the_run_that_finishes_it_does_not(exporter):
    applied = apply_plan(exporter.site, ROLE, exporter.plan())
    assert prune_bundles(exporter.site, ROLE, applied).changes == []
    assert exporter.bundles() == {exporter.old, exporter.new}
    assert exporter.run(exporter.roll_out) == [("deleted", exporter.old)]


def test_a_pod_that_only_the_user_replaces_keeps_its_bundle(exporter):
    exporter.run(update_strategy="OnDelete")
    assert exporter.bundles() == {exporter.old, exporter.new}


def test_a_pod_that_has_ended_keeps_nothing(exporter, cluster, namespace):
    cluster.patch(POD, "old", {"status": {"phase": "Failed"}}, namespace, subresource="status")
    assert ("deleted", exporter.old) in exporter.run(update_strategy="OnDelete")


def test_the_pods_of_a_workload_that_this_run_deletes_keep_nothing(exporter):
    assert {("deleted", WORKLOAD), ("deleted", exporter.old)} <= set(exporter.run(fullname_override="cards"))


def test_after_a_move_to_an_image_a_sleepers_pod_still_has_its_pip_secret(exporter):
    image = {"image_repository": "registry.example/metalwake"}
    exporter.set_ready("Unknown")
    exporter.run(**image)
    assert (exporter.bundles(), exporter.bundles(SECRET)) == ({exporter.old}, {FIXED_NAME})
    exporter.set_ready("True")
    exporter.run(exporter.roll_out, **image)
    assert exporter.bundles() == exporter.bundles(SECRET) == set()


def test_switching_off_removes_every_bundle(exporter, cluster, namespace):
    exporter.set_ready("Unknown")
    exporter.run()
    apply_plan(exporter.site, ROLE, Plan())
    assert cluster.list(CONFIG_MAP, namespace) == cluster.list(SECRET, namespace) == []
