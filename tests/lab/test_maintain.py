"""`maintain` on machines that really reboot and power off, beside the installed autoscaler."""

import json
import threading

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import DEPLOYMENT, POD, Kind
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.nodes import is_ready
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.node import view_of
from ansible_collections.metalwake.k8s.plugins.module_utils.names import MAINTENANCE_ANNOTATION
from lab.layout import MACHINES, WORKLOAD_IMAGE
from lab.playbooks import IMPATIENT, play
from lab.scene import NVIDIA, Scene

pytestmark = [pytest.mark.slow, pytest.mark.scale_down, pytest.mark.timeout(900)]

BUDGET = Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", namespaced=True)
LABELS = {"app": "maintained"}
NAMES = [spec.name for spec in MACHINES]
CHANGE = [
    {"copy": {"content": "patched", "dest": "/var/tmp/maintained"}, "become": True},
    {"file": {"path": "/run/reboot-required", "state": "touch"}, "become": True},
]


@pytest.fixture
def scene(lab):
    play(*IMPATIENT)
    scene = Scene(lab)
    scene.all_asleep()
    yield scene
    scene.clear()
    play("-e", "target=all", "-e", "maintain_hand_back=true", playbook="playbooks/maintain.yml")
    lab.kubectl("uncordon", *NAMES)


def serve(scene):
    """Two pods, of which one must stay. Returns a count of those that serve."""
    container = {"name": "main", "image": WORKLOAD_IMAGE, "command": ["sleep", "3600"]}
    template = {"metadata": {"labels": LABELS}, "spec": {"containers": [container], "terminationGracePeriodSeconds": 0}}
    scene.create(DEPLOYMENT, {"replicas": 2, "selector": {"matchLabels": LABELS}, "template": template})
    scene.create(BUDGET, {"minAvailable": 1, "selector": {"matchLabels": LABELS}})

    def serving():
        pods = scene.cluster.list(POD, "default", labels="app=maintained")
        ready = [pod for pod in pods if is_ready(pod) and "deletionTimestamp" not in pod["metadata"]]
        return sum(scene.lab.machine(pod["spec"]["nodeName"]).is_on for pod in ready)

    scene.until(lambda: serving() == 2)
    return serving


def test_a_fleet_that_is_half_asleep_is_changed_and_rebooted_while_a_deployment_stays_available(scene, lab, tmp_path):
    serving = serve(scene)
    # Until the autoscaler's own node has had its turn, this machine is the only other place for the pods.
    lab.kubectl("annotate", "node", "gpu1", "cluster-autoscaler.kubernetes.io/scale-down-disabled=true", "--overwrite")
    play("-e", "target=gpu1", playbook="playbooks/wake.yml")
    lab.kubectl("cordon", "intel1")
    machines = [lab.machine(name) for name in NAMES]
    before = {machine.name: (machine.is_on, machine.boots) for machine in machines}
    assert [name for name in NAMES if before[name][0]] == ["base1", "gpu1"]
    (tmp_path / "change.yml").write_text(json.dumps(CHANGE))
    arguments = ("-e", "target=all", "-e", f"maintain_tasks={tmp_path}/change.yml")

    counts, over = [], threading.Event()

    def count():
        while not over.wait(0.5):
            counts.append(serving())

    counter = threading.Thread(target=count)
    counter.start()
    try:
        output = play(*arguments, playbook="playbooks/maintain.yml")
        assert counter.is_alive()
    finally:
        over.set()
        counter.join()
        lab.kubectl("annotate", "node", "gpu1", "cluster-autoscaler.kubernetes.io/scale-down-disabled-")

    assert min(counts) >= 1
    assert output.count("rebooted, because /run/reboot-required exists") == len(machines)
    for machine in machines:
        was_on, boots = before[machine.name]
        assert (machine.is_on, machine.boots - boots) == (was_on, 1 if was_on else 2), machine.name
        node = scene.node(machine.name)
        assert MAINTENANCE_ANNOTATION not in node["metadata"]["annotations"]
        assert view_of(node).marks.cordoned == (machine.name == "intel1")
    # The autoscaler is back, and can wake what was put back to sleep.
    assert {scene.running_on(pod) for pod in [scene.pod(NVIDIA), scene.pod(NVIDIA)]} == {"gpu1", "gpu2"}
    assert lab.machine("gpu2").run("cat", "/var/tmp/maintained") == "patched"
