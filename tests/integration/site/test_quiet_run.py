"""What site.yml prints, from a first --check --diff to a run that misses hosts. The tests go on from each other."""

import json
import re

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import NODE
from ansible_collections.metalwake.k8s.plugins.module_utils.names import SHUT_DOWN_ANNOTATION
from lab.playbooks import changed_tasks
from lab.simulated_site import empty_site


@pytest.fixture(scope="module")
def site():
    with empty_site(7) as site:
        yield site


def summary_of(output):
    """By heading, its lines. Only the recap may follow it."""
    text, _, rest = output.partition("\nSUMMARY *")[2].partition("\n\n")
    assert re.findall(r"^TASK \[(.*)\]", rest, re.MULTILINE) in ([], ["Sum up the run"])
    sections = re.findall(r"^(\w[\w ]*):((?:\n  .*)+)", text, re.MULTILINE)
    return {heading: lines.split("\n  ")[1:] for heading, lines in sections}


def answer(site, host, module, **changes):
    path = site.folder / host / f"{module}.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_first_check_is_short_names_all_that_the_full_diff_shows_and_foretells_the_run(site):
    short = site.play("--check", "--diff")
    assert len(short.splitlines()) < 300
    assert "apiVersion" not in short
    assert re.search(r"^\+ DaemonSet metalwake-system/metalwake-tun-plugin, which runs \S+/\S+$", short, re.MULTILINE)
    assert "\n+ label metalwake.io/intel-gpu=true on host1, host4\n" in short
    assert "\n+ ConfigMap metalwake-system/hardware.host0, hardware.host1, " in short
    foretold = summary_of(short)
    assert "metalwake_full_diff=true" in foretold["Notes"][0]

    full = site.install("--diff", "-e", "metalwake_full_diff=true")
    assert "+kind: DaemonSet" in full
    objects = re.findall(r"^\+\+\+ after: (?!Node |\S+ \S+/(?:hardware|power)\.)(.*)", full, re.MULTILINE)
    assert len(objects) > 40
    assert [one for one in objects if not re.search(rf"^\+ {re.escape(one)}(,|$)", short, re.MULTILINE)] == []
    done = summary_of(full)
    assert done["Changed"] == foretold["Would change"]
    assert "discovery: 7 objects created, labels or annotations of 7 nodes" in done["Changed"]
    assert [line.partition(":")[0] for line in done["Found"]] == ["host0, host3, host6", "host1, host4", "host2, host5"]
    assert done["Waiting"] == ["Nothing"]
    assert full.count("Node group intel-4cpu-8gi: host1, host4") == 1
    assert [line for line in done["Warnings"] if line.startswith("The descheduler will evict nothing")]


def test_a_run_with_nothing_to_change_says_so_and_starts_two_modules_on_each_host(site):
    output = site.play("--diff")
    assert (changed_tasks(output), summary_of(output)["Changed"]) == ([], ["Nothing"])
    assert re.search(r"^host6 +: ok=2 +changed=0 +unreachable=0 +failed=0 +skipped=0 ", output, re.MULTILINE)


def test_an_update_keeps_its_diff_and_each_missed_host_has_its_reason(site, tmp_path):
    for name in ("host2", "host3"):
        status = {"conditions": [{"type": "Ready", "status": "Unknown"}]}
        site.cluster.patch(NODE, name, {"status": status}, subresource="status")
    site.cluster.patch(NODE, "host3", {"metadata": {"annotations": {SHUT_DOWN_ANNOTATION: "true"}}})
    for host, outcome in (("host0", {"failed": True, "msg": "read-only"}), ("host6", {"changed": True})):
        answer(site, host, "hardware_facts", tun_loads_at_boot=False)
        answer(site, host, "lineinfile", **outcome)
    (tmp_path / "ssh").write_text("#!/bin/sh\nexit 255\n")
    (tmp_path / "ssh").chmod(0o755)
    inventory = json.loads((site.folder / "inventory.json").read_text())
    inventory["simulated"]["hosts"]["host4"] |= {
        "ansible_connection": "ssh",
        "ansible_ssh_executable": f"{tmp_path}/ssh",
    }
    (site.folder / "inventory.json").write_text(json.dumps(inventory))
    image = "metalwake_registry_mirror=mirror.invalid"
    output = site.play("--check", "--diff", "--tags=tun_plugin", "--limit=!host5", "-e", image, succeeds=False)
    assert re.search(r"^\+ +image: mirror.invalid/", output, re.MULTILINE)
    assert output.count("Check the settings and the cluster]") == output.count("UNREACHABLE!") == 1
    said = summary_of(output)
    assert said["Would change"] == ["tun_plugin: 1 object updated", "the tun module: host6"]
    assert [
        re.findall(r"(.*), so changes on the host wait: (\w+)( \(|$)", line)[0][:2] for line in said["Waiting"]
    ] == [
        ("Failed", "host0"),
        ("Not reached", "host4"),
        ("Off or not Ready", "host3"),
        ("Asleep", "host2"),
        ("Outside --limit", "host5"),
    ]


def test_only_the_sleeper_would_be_woken(site):
    waking = ("-e", "metalwake_wake_sleepers=true", "-e", "power_broadcast=127.0.0.1")
    output = site.play("--check", "--tags=discovery", "--limit=host1,host2,host3", *waking)
    assert re.findall(r"^changed: \[(.*)\]", output, re.MULTILINE) == ["host2"]
    assert summary_of(output)["Would change"] == ["woken: host2"]
