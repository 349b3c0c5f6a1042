"""`status` and `report` as people run them, on a real API server."""

import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import CONFIG_MAP, NODE, POD
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.records import record_object
from ansible_collections.metalwake.k8s.plugins.plugin_utils.forms import Unfit
from ansible_collections.metalwake.k8s.plugins.plugin_utils.report.price import PRICE
from lab.control_plane import ControlPlane
from tests.fleet_support import sleeper

READ_BY_US = {"nodes", "pods", "configmaps", "events", "deployments", "persistentvolumes", "persistentvolumeclaims"}


@pytest.fixture(scope="module")
def control_plane(tmp_path_factory):
    """Of its own, because every Node and every request counts."""
    with ControlPlane(tmp_path_factory.mktemp("control-plane"), controllers=False) as plane:
        yield plane


@pytest.fixture
def play(ansible, control_plane, namespace):
    def run(*arguments, **variables):
        extras = json.dumps({"metalwake_namespace": namespace, **variables})
        environment = {"KUBECONFIG": control_plane.kubeconfig}
        return ansible(*arguments, "-i", "a,", "-e", extras, program="ansible-playbook", env=environment)

    return run


def reads(control_plane):
    """As the API server counts them."""
    lines = [line for line in control_plane.get("/metrics").splitlines() if line.startswith("apiserver_request_total")]
    samples = (one for family in text_string_to_metric_families("\n".join(lines)) for one in family.samples)
    return sum(
        one.value for one in samples if one.labels["verb"] in ("GET", "LIST") and one.labels["resource"] in READ_BY_US
    )


def add_machine_with_troubles(cluster, namespace, name):
    """One pod of ours is stuck for no known cause, and one waits with a volume. Each needs more to be read."""
    machine = sleeper(name, "on")
    cluster.create(NODE, machine.node)
    cluster.create(CONFIG_MAP, record_object("hardware", name, {"host": name, "hardware": machine.hardware}), namespace)
    containers = [{"name": "c", "image": "never.invalid/c"}]
    ours = {"name": f"ours-{name}", "labels": {"app.kubernetes.io/part-of": "metalwake"}}
    cluster.create(POD, {"metadata": ours, "spec": {"nodeName": name, "containers": containers}}, namespace)
    cluster.patch(POD, ours["name"], {"status": {"message": "It is stuck"}}, namespace, subresource="status")
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
    cluster.create(POD, {"metadata": {"name": name}, "spec": {"containers": containers, "volumes": volumes}}, namespace)
    waits = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
    cluster.patch(POD, name, {"status": waits}, namespace, subresource="status")


def test_more_machines_take_no_more_calls(play, control_plane, cluster, namespace, tmp_path):
    def calls_after_adding(numbers):
        for number in numbers:
            add_machine_with_troubles(cluster, namespace, f"gpu{number}")
        before = reads(control_plane)
        run = play("playbooks/status.yml", "playbooks/report.yml", report_path=str(tmp_path / "report.html"))
        assert run.output.count(": It is stuck") == numbers.stop, run.output
        assert f"{numbers.stop} machines now" in (tmp_path / "report.html").read_text()
        return reads(control_plane) - before

    assert 0 < calls_after_adding(range(2)) == calls_after_adding(range(2, 40)) < 30


def test_check_mode_writes_nothing(play, tmp_path):
    run = play("playbooks/report.yml", "--check", report_path=str(tmp_path / "report.html"), report_price="")
    assert (f"It would be written to {tmp_path}" in run.output, (tmp_path / "report.html").exists()) == (True, False)


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"report_price": "0,30"}, "Write 0.3."),
        ({"report_prize": 0.3}, "did you mean report_price?"),
        ({"report_path": "/no/such/folder/report.html"}, "Name a file in a folder that you may write to."),
    ],
)
def test_bad_input_names_the_cure(play, variables, words):
    run = play("playbooks/report.yml", **variables)
    assert (run.returncode != 0, words in run.output) == (True, True), run.output


@pytest.mark.parametrize(("text", "hint"), [("$0.30/kWh", "0.3."), ("30 ct", ""), ("29.5 cents", ""), ("-0.1", "")])
def test_a_price_is_never_guessed_from_cents(text, hint):
    with pytest.raises(Unfit) as refused:
        PRICE(text)
    assert str(refused.value).partition(" Write ")[2] == hint
