"""What only Ansible's own reading of inventories and of the command line can show."""

import json

import pytest

HOSTS = ("-i", "gpu1,gpu2,intel1", "-c", "local")


@pytest.mark.parametrize(
    ("playbook", "arguments", "words"),
    [
        ("wake", ["-e", "target=gpu2,intle1"], "intle1 (did you mean intel1?)"),
        ("shutdown", ["-e", "target=gpu1", "--limit", "gpu2"], "target leaves no host"),
        ("cycle", ["-e", "target=gpu1", "-e", "wake_timeout=10m"], "wake_timeout is '10m'"),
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
