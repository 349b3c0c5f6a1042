"""`status`, the report and the dashboard, on what the real service leaves in a real API server and Prometheus."""

import json
import time

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils import names
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import CONFIG_MAP, NODE
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.records import record_object
from ansible_collections.metalwake.k8s.plugins.module_utils.history.activity import Activity
from ansible_collections.metalwake.k8s.plugins.module_utils.history.timeline import read_history
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.gpu_exporter.fleet_panels import ACTIVITIES
from lab.browser import browser
from lab.host import eventually
from lab.samples import make_hardware
from tests.exporter_support import fleet_queries, prometheus


def annotate(cluster, machine, key, value):
    cluster.patch(NODE, machine.name, {"metadata": {"annotations": {key: value}}})


def test_one_story_in_status_the_report_and_the_dashboard(rack, cluster, control_plane, namespace, ansible, tmp_path):
    reserved, by_hand, asleep = rack.add("reserved"), rack.add("by-hand"), rack.add("asleep")
    for one in rack.machines:
        facts = {"host": one.name, "hardware": make_hardware(one.name)}
        cluster.create(CONFIG_MAP, record_object("hardware", one.name, facts), namespace)
    rack.configure(namespace=namespace)
    rack.start()

    def history_of(machine):
        return read_history(cluster, namespace, time.time()).timelines.get(machine.name, [])

    with prometheus(tmp_path, {"autoscaler": {f"127.0.0.1:{rack.metrics_port}": {}}}) as server:
        eventually(lambda: [one for one in history_of(reserved) if one.activity is Activity.ASLEEP])
        reserved.boot_seconds = 2
        annotate(cluster, reserved, names.RESERVATION_PREFIX + "alice", "2h exclusive <b>a deadline</b>")
        annotate(cluster, by_hand, names.SHUT_DOWN_ANNOTATION, "{}")
        by_hand.reach("shut-down")
        annotate(cluster, by_hand, names.KEEP_AWAKE_ANNOTATION, "true")
        rack.add_pod("train", nodeSelector={"kubernetes.io/hostname": by_hand.name})
        eventually(lambda: history_of(reserved)[-1].activity is Activity.ON, 90)
        eventually(
            lambda: server.query("sum_over_time(up[1m]) >= 3") and server.query("metalwake_machine_boot_seconds")
        )
        answers = {title: server.query(query) for title, query in fleet_queries().items()}

    def by_node(title):
        return {labels["node"]: value for labels, value in answers[title]}

    def number(title):
        [(_labels, value)] = answers[title]
        return value

    assert [title for title, answer in answers.items() if not answer] == ["Failures"]
    counts = {"Problems": 1, "Machines on": 1, "Machines asleep": 1, "Machines waking": 0, "In repair": 0}
    assert {title: number(title) for title in counts} == counts
    doing = {name: list(ACTIVITIES)[int(value)] for name, value in by_node("What each machine did").items()}
    assert doing == {reserved.name: "on", by_hand.name: "shut-down", asleep.name: "asleep"}
    assert ACTIVITIES.keys() == set(Activity)
    [(problem, _one)] = answers["Problems and their fixes"]
    assert (problem["node"], problem["fix"]) == (by_hand.name, "Run the wake playbook for it.")
    end = by_node("Reservations and other claims, with their end")[reserved.name] / 1000
    assert end == pytest.approx(time.time() + 7200, abs=120)
    # Each query has a moment of its own, and Prometheus extrapolates up to it.
    assert number("Energy saved, estimated") == pytest.approx(number("Hours asleep") * 100 / 1000, rel=0.5)
    assert number("Money saved, estimated") == pytest.approx(number("Energy saved, estimated") * 0.3, rel=0.5)

    hosts = ",".join(one.name for one in rack.machines)
    variables = {"metalwake_namespace": namespace, "report_path": str(tmp_path / "fleet.html"), "report_price": 0.3}
    arguments = ["playbooks/status.yml", "playbooks/report.yml", "-i", hosts, "-e", json.dumps(variables)]
    run = ansible(*arguments, program="ansible-playbook", env={"KUBECONFIG": control_plane.kubeconfig})
    for words in (
        f"- {reserved.name}: It is reserved by alice: <b>a deadline</b> (until ",
        f"- {asleep.name}: It sleeps because nothing needed it. It is woken when a pod needs it.",
        f"- {by_hand.name}: It is not woken, because it was shut down by hand, although its Node is annotated",
        f"- default/train: No machine will wake for it: {by_hand.name} is shut down by hand. Run the wake playbook",
        f"Open {tmp_path}/fleet.html",
    ):
        assert words in run.output

    with browser() as page:
        page.open(tmp_path / "fleet.html")
        row = f"[...document.querySelectorAll('.machine')].find(one => one.textContent.includes('{reserved.name}'))"
        page.evaluate(f"{row}.querySelector('.changes').open = true; new Promise(done => setTimeout(done))")
        changes = page.evaluate(
            f"[...{row}.querySelectorAll('li')].map(one => [...one.children].map(x => x.textContent))"
        )
    assert [(activity, reason) for _time, activity, _length, reason in changes[:2]] == [
        ("On", "It stays on: it is reserved by alice: <b>a deadline</b>."),
        ("Waking", "It is reserved by alice: <b>a deadline</b>."),
    ]
