"""What the playbooks say before they need a host."""

import re
import shlex
import sys
from pathlib import Path

import pytest
import yaml

from ansible_collections.metalwake.k8s.plugins.filter.downloads import downloads
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.object_set import ObjectSet
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.records import record_object
from ansible_collections.metalwake.k8s.plugins.plugin_utils.images import default_images
from lab.host import CHECKOUT


@pytest.mark.parametrize("playbook", ["site", "status", "uninstall"])
def test_no_inventory(ansible, playbook):
    run = ansible(f"metalwake.k8s.{playbook}", program="ansible-playbook")
    assert run.returncode != 0
    assert "No inventory" in run.output


def test_a_tag_does_not_skip_the_checks(ansible):
    arguments = ["site.yml", "-i", "localhost,", "--tags", "autoscaler", "-e", "metalwake_kubeconfig=/nowhere"]
    run = ansible(*arguments, program="ansible-playbook")
    assert "no kubeconfig at /nowhere" in run.output.partition("Check the settings and the cluster]")[2]


def test_a_mistyped_variable(ansible):
    run = ansible("site.yml", "-i", "localhost,", "-e", "deschedular_enabled=false", program="ansible-playbook")
    assert run.returncode != 0
    assert "deschedular_enabled (did you mean descheduler_enabled?)" in run.output


def test_a_bad_value_for_the_last_role_stops_the_run_at_its_start(ansible):
    run = ansible("site.yml", "-i", "localhost,", "-e", "autoscaler_boot_timeout=10min", program="ansible-playbook")
    assert "autoscaler_boot_timeout" in run.output.rpartition("Check the settings and the cluster]")[2]
    assert "Read the hardware" not in run.output


def test_values_that_come_later_or_belong_to_no_role_of_the_play_pass_the_first_check(ansible, tmp_path):
    variables = {"gpu_exporter_enabled": "{{ metalwake_hardware.gpus | length > 0 }}", "descheduler_resources": "small"}
    play = {"hosts": "all", "gather_facts": False, "vars": variables, "roles": ["metalwake.k8s.gpu_exporter"]}
    (tmp_path / "play.yml").write_text(yaml.safe_dump([play]))
    arguments = [tmp_path / "play.yml", "-i", "localhost,", "-e", "metalwake_kubeconfig=/nowhere"]
    assert "no kubeconfig at /nowhere" in ansible(*arguments, program="ansible-playbook").output


@pytest.mark.parametrize(
    ("inventory", "hosts"),
    [
        ("inventory.yml", ["server1", "gpu1", "gpu2"]),
        ("k3s-ansible.yml", ["192.0.2.11", "192.0.2.12", "192.0.2.13"]),
        ("kubespray.ini", ["server1", "gpu1", "gpu2"]),
    ],
)
def test_an_example_inventory_names_its_nodes(ansible, control_plane, inventory, hosts):
    """`status` connects to no host, and lists those that it knows nothing of."""
    arguments = ["playbooks/status.yml", "-i", f"examples/{inventory}", "-e", "ansible_connection=local"]
    run = ansible(*arguments, program="ansible-playbook", env={"KUBECONFIG": control_plane.kubeconfig})
    assert re.findall(r"^- (\S+): Nothing is known", run.output, re.MULTILINE) == hosts


def test_settings_of_the_nodes_group_count_when_the_first_host_is_no_node(ansible, control_plane, tmp_path):
    (tmp_path / "more.ini").write_text("[k8s_cluster]\n[k8s_cluster:vars]\nmetalwake_sleep_group=may_slep\n")
    arguments = ["-i", "examples/kubespray.ini", "-i", tmp_path / "more.ini", "-e", "ansible_connection=local"]
    environment = {"KUBECONFIG": control_plane.kubeconfig}
    run = ansible("playbooks/status.yml", *arguments, "--limit=etcd1", program="ansible-playbook", env=environment)
    assert "The inventory has no group may_slep" in run.output


def test_an_installation_in_another_namespace_stops_the_run(ansible, control_plane, cluster, namespace):
    members = ObjectSet(cluster, "metalwake-discovery", namespace)
    members.sync([record_object("hardware", "a", {})])
    environment = {"KUBECONFIG": control_plane.kubeconfig}
    run = ansible("site.yml", "--check", "-i", "localhost,", "-c", "local", program="ansible-playbook", env=environment)
    members.sync([])
    assert f"Set metalwake_namespace: {namespace}." in run.output


def hide_libraries(folder, *names):
    for name in names:
        (folder / f"{name}.py").write_text(f"raise ModuleNotFoundError(name={name!r})")


def test_a_missing_library_names_the_install_command(ansible, tmp_path):
    hide_libraries(tmp_path, "urllib3")
    run = ansible("site.yml", "-i", "localhost,", program="ansible-playbook", env={"PYTHONPATH": tmp_path})
    hint = re.search(r"lacks the library urllib3. Run: (.*)", run.output)[1]
    python, *words, requirements = shlex.split(hint)
    assert (Path(python).samefile(sys.executable), words) == (True, ["-m", "pip", "install", "-r"])
    assert Path(requirements).samefile(CHECKOUT / "meta/requirements.txt")


@pytest.mark.parametrize(("role", "words"), [("tun_plugin", "left out"), ("autoscaler", "lacks the library msgspec")])
def test_a_component_needs_only_the_libraries_that_it_uses(ansible, control_plane, tmp_path, role, words):
    # Ansible itself needs cryptography.
    listed = set(re.findall(r"^\w+", (CHECKOUT / "meta/requirements.txt").read_text(), re.MULTILINE))
    hide_libraries(tmp_path, *listed - {"urllib3", "cryptography"})
    arguments = ["all", "-i", "localhost,", "-c", "local", "--check", "-m", "metalwake.k8s.component"]
    run = ansible(
        *arguments, "-a", f"name={role}", env={"PYTHONPATH": tmp_path, "KUBECONFIG": control_plane.kubeconfig}
    )
    assert words in run.output
    assert (run.returncode == 0) == (role == "tun_plugin")


def test_the_download_list(ansible):
    listed = downloads("v1.32.4+k3s1")
    assert set(listed["images"]) == {*default_images(32).values(), default_images(34)["descheduler"]}
    assert {"grpcio", "urllib3", "nvidia-ml-py"} <= {pin.partition("==")[0] for pin in listed["wheels"]}
    run = ansible("playbooks/downloads.yml", "-e", "kubernetes_version=1.30", program="ansible-playbook")
    assert "cluster-autoscaler:v1.30" in run.output


def test_each_survey_question_reaches_its_playbook():
    variables = (CHECKOUT / "roles/metalwake/defaults/main.yml").read_text()
    for template in yaml.safe_load((CHECKOUT / "examples/awx/job-templates.yml").read_text())["job_templates"]:
        playbook = (CHECKOUT / template["playbook"]).read_text()
        for question in template.get("related", {}).get("survey_spec", {}).get("spec", []):
            assert question["variable"] in playbook + variables
