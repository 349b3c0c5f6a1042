"""site.yml turns Ansible's check of each role off, so our own must refuse all that it would. A role alone has both."""

import json
import re

import pytest
import yaml

from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.registry import COMPONENTS
from ansible_collections.metalwake.k8s.plugins.plugin_utils.options import options_of
from lab.host import CHECKOUT

SWITCHES = {role: f"{role}_enabled" for role in COMPONENTS} | {"metalwake": "metalwake_wait_timeout"}
PER_HOST = {
    role: name
    for role, component in COMPONENTS.items()
    for name, declared in options_of(component.settings).items()
    if declared.per_host
}
NO_TYPE_TAKES_THIS = [None]


def as_in_site(role):
    """The role metalwake comes with any other."""
    tasks = yaml.safe_load((CHECKOUT / "playbooks/site.yml").read_text())[-1]["tasks"]
    return next((task for task in tasks if role in task["tags"]), tasks[0])


def alone(role):
    return {"ansible.builtin.import_role": {"name": f"metalwake.k8s.{role}"}}


@pytest.fixture
def refusals(ansible, tmp_path):
    """Each case is a task, and the variables of its first and last host. Gives the error that each ends with."""

    def run(cases):
        rescue = [{"debug": {"msg": "REFUSED {{ ansible_failed_result.msg }}"}, "run_once": True}]
        inventory, plays = {}, []
        for number, (task, first, last) in enumerate(cases):
            group, hosts = f"case{number}", {f"first{number}": first, f"last{number}": last}
            inventory[group] = {"hosts": hosts, "vars": {"metalwake_nodes_group": group}}
            plays.append({"hosts": group, "gather_facts": False, "tasks": [{"block": [task], "rescue": rescue}]})
        (tmp_path / "inventory.json").write_text(json.dumps(inventory))
        (tmp_path / "play.yml").write_text(json.dumps(plays))
        arguments = ["-i", tmp_path / "inventory.json", "-c", "local", "-e", "metalwake_kubeconfig=/nowhere"]
        output = ansible(tmp_path / "play.yml", *arguments, program="ansible-playbook").output
        return re.findall('"msg": "REFUSED (.*)', output)

    return run


@pytest.mark.parametrize("task_of", [as_in_site, alone])
def test_a_bad_value_of_any_role_and_host_is_refused_before_the_cluster_is_asked(refusals, task_of):
    everywhere = [(task_of(role), {name: "maybe"}, {name: "maybe"}) for role, name in SWITCHES.items()]
    on_one_host = [(task_of(role), {}, {name: NO_TYPE_TAKES_THIS}) for role, name in PER_HOST.items()]
    named = [*SWITCHES.values(), *PER_HOST.values()]
    errors = refusals(everywhere + on_one_host)
    assert [(name, error) for name, error in zip(named, errors, strict=True) if name not in error] == []
