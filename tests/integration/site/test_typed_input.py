"""What only Ansible's own reading of inventories and of the command line can show."""

import json
import os
import re

import pytest

from lab.host import CHECKOUT

HOSTS = ("-i", "gpu1,gpu2,intel1", "-c", "local")


@pytest.mark.parametrize(
    ("playbook", "arguments", "words"),
    [
        ("wake", ["-e", "target=gpu2,intle1"], "intle1 (did you mean intel1?)"),
        ("shutdown", ["-e", "target=gpu1", "--limit", "gpu2"], "target leaves no host"),
        ("cycle", ["-e", "target=gpu1", "-e", "wake_timeout=10m"], "wake_timeout is '10m'"),
        ("maintain", ["-e", "target=gpu1", "-e", "maintain_task=up.yml"], "did you mean maintain_tasks?"),
    ],
)
def test_a_slip_ends_the_run_before_any_machine_is_tried(ansible, playbook, arguments, words):
    run = ansible(f"metalwake.k8s.{playbook}", *HOSTS, *arguments, program="ansible-playbook")
    assert (run.returncode != 0, words in run.output, run.output.count("TASK [")) == (True, True, 1)


def test_a_target_comes_from_an_importing_playbook_and_never_from_the_inventory(ansible, tmp_path):
    (tmp_path / "hosts.ini").write_text("gpu1 ansible_connection=local\n[all:vars]\ntarget=production\n")
    imports = [
        {"import_playbook": "metalwake.k8s.wake", "vars": {"target": "gpu1", "wake_wait": "none"}, "tags": "never"},
        {"import_playbook": "metalwake.k8s.shutdown"},
    ]
    (tmp_path / "play.yml").write_text(json.dumps(imports))
    run = ansible(tmp_path / "play.yml", "-i", tmp_path / "hosts.ini", program="ansible-playbook")
    first, second = run.output.split("PLAY [Check what was asked for]")[1:]
    assert ("ok: [" in first, "Name the inventory's hosts" in second) == (True, True)


@pytest.fixture
def importing(ansible, tmp_path):
    """Runs a playbook that imports one of ours, as far as check mode gets with no cluster."""

    def run(playbook, variables, inventory, *arguments):
        hosts = "[others]\njump\n[gpus]\ngpu1\n[all:vars]\nansible_connection=local\nansible_host=127.0.0.1\n"
        switches = "power_mac=02:00:00:00:00:01\npower_broadcast=127.0.0.1\nwake_wait=none\n"
        (tmp_path / "hosts.ini").write_text(hosts + switches + inventory)
        play = {"import_playbook": f"metalwake.k8s.{playbook}", "vars": variables}
        (tmp_path / "play.yml").write_text(json.dumps([play]))
        arguments = (tmp_path / "play.yml", "-i", tmp_path / "hosts.ini", "--check", *arguments)
        return ansible(*arguments, program="ansible-playbook", env={"KUBECONFIG": tmp_path / "none"})

    return run


@pytest.mark.parametrize(
    ("variables", "inventory", "arguments", "woken"),
    [
        ({}, "target=production\n[gpus:vars]\nmetalwake_sleep_group=gpus\n", [], ["gpu1"]),
        (
            {"target": "{{ targets }}"},
            "metalwake_pip_index_url=https://{{ login }}@h\npower_port={{ POWER_PORT }}\n"
            "power_source={{ nobody | default(omit) }}\n[gpus:vars]\nlogin=u\nPOWER_PORT=7\n",
            ["-e", "targets=gpu1"],
            ["gpu1"],
        ),
        ({"target": "gpus"}, "", ["--limit", "jump"], []),
    ],
    ids=["a group's own sleep group", "values by way of other variables", "a limit for the other plays"],
)
def test_the_check_sees_what_the_woken_hosts_see(importing, variables, inventory, arguments, woken):
    run = importing("wake", variables, inventory, *arguments)
    hosts = re.findall(r"^(?:ok|changed): \[(\w+)\]", run.output.partition("Power on and wait")[2], re.MULTILINE)
    assert (run.returncode, hosts) == (0, woken), run.output


@pytest.mark.parametrize(
    ("playbook", "variables", "inventory", "words"),
    [
        ("site", {"metalwake_kubeconfig": "{{ inventory_dir }}/admin.conf"}, "", "no kubeconfig at TMP/admin.conf"),
        ("site", {}, "metalwake_nodes_group=['gpus']\n", "It takes one piece of text"),
        ("cycle", {"target": "gpu1"}, "[gpus:vars]\nwake_timeout=10m\n", "wake_timeout is '10m'"),
    ],
)
def test_the_check_reads_each_hosts_own_values(importing, tmp_path, playbook, variables, inventory, words):
    assert words.replace("TMP", str(tmp_path)) in importing(playbook, variables, inventory).output


@pytest.mark.parametrize(("playbook", "source"), [("site", "hosts.ini"), ("shutdown", ".")])
def test_an_inventory_that_was_read_in_part_stops_the_run(ansible, tmp_path, playbook, source):
    folder = tmp_path / "inventory"
    folder.mkdir()
    (folder / "hosts.ini").write_text("gpu1\n[all:vars]\nautoscaler_stagger 5\nautoscaler_dry_run=true\n")
    arguments = ["-i", os.path.relpath(folder / source, CHECKOUT), "-c", "local", "-e", "target=gpu1", "--check"]
    run = ansible(f"metalwake.k8s.{playbook}", *arguments, program="ansible-playbook")
    assert f"only a part of the inventory {folder / 'hosts.ini'}" in run.output
