"""The ways in which the collection and the services reach users: installed, through AWX's runner, and as an image."""

import base64
import json
import os
import subprocess
import sys
import zipfile

import ansible_runner
import pytest
import yaml

from lab import debian
from lab.base_images import PIP_CONF
from lab.host import CHECKOUT, run
from lab.layout import MACHINES
from lab.playbooks import IMPATIENT, WAKE_SLEEPERS, changed_tasks, play

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def installed():
    play(*WAKE_SLEEPERS)
    yield
    play(*IMPATIENT, *WAKE_SLEEPERS)


def galaxy(*arguments):
    subprocess.run(["ansible-galaxy", "collection", *map(str, arguments)], stdin=subprocess.DEVNULL, check=True)


def test_it_runs_from_a_tarball_a_git_url_and_a_wheel(installed, tmp_path):
    galaxy("build", CHECKOUT, "--output-path", tmp_path)
    galaxy("install", "--force", next(tmp_path.glob("*.tar.gz")), "-p", tmp_path / "tarball")
    galaxy("install", "--force", f"git+file://{CHECKOUT}", "-p", tmp_path / "git")
    run(
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        "-w",
        tmp_path,
        CHECKOUT,
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "wheel")
    for form, variable in (
        ("tarball", "ANSIBLE_COLLECTIONS_PATH"),
        ("git", "ANSIBLE_COLLECTIONS_PATH"),
        ("wheel", "PYTHONPATH"),
    ):
        environment = {**os.environ, "ANSIBLE_HOME": str(tmp_path / "home"), variable: str(tmp_path / form)}
        output = play("-vv", playbook="metalwake.k8s.site", cwd=tmp_path, env=environment)
        assert f"task path: {tmp_path / form}/ansible_collections/metalwake/k8s/roles/autoscaler" in output
        # Git has only what is committed.
        assert form == "git" or changed_tasks(output) == []


def test_awx_jobs_need_only_credentials_and_keep_nothing(lab, installed, tmp_path, monkeypatch):
    kubeconfig = yaml.safe_load(lab.kubectl("config", "view", "--flatten"))
    cluster = kubeconfig["clusters"][0]["cluster"]
    (tmp_path / "ca").write_bytes(base64.b64decode(cluster["certificate-authority-data"]))
    credentials = {
        "K8S_AUTH_HOST": cluster["server"],
        "K8S_AUTH_API_KEY": kubeconfig["users"][0]["user"]["token"],
        "K8S_AUTH_SSL_CA_CERT": str(tmp_path / "ca"),
        "K8S_AUTH_VERIFY_SSL": "True",
    }
    templates = yaml.safe_load((CHECKOUT / "examples/awx/job-templates.yml").read_text())["job_templates"]
    files = run("git", "-C", CHECKOUT, "ls-files", "--cached", "--others", "--exclude-standard").splitlines()

    def job(name, **answers):
        [template] = [template for template in templates if template["name"] == f"Metalwake {name}"]
        survey = template.get("related", {}).get("survey_spec", {}).get("spec", [])
        defaults = {question["variable"]: question["default"] for question in survey if "default" in question}
        assert answers.keys() <= {question["variable"] for question in survey}
        folder = tmp_path / name
        (folder / "project").mkdir(parents=True)
        subprocess.run(["cp", "--no-dereference", "--parents", *files, folder / "project"], cwd=CHECKOUT, check=True)
        with monkeypatch.context() as patch:
            for variable in ("KUBECONFIG", "ANSIBLE_PRIVATE_KEY_FILE", "ANSIBLE_INVENTORY"):
                patch.delenv(variable)
            result = ansible_runner.run(
                private_data_dir=str(folder),
                playbook=template["playbook"],
                inventory=lab.inventory.read_text(),
                ssh_key=lab.state.ssh_key.read_text(),
                envvars={
                    **credentials,
                    "HOME": str(folder),
                    "ANSIBLE_SSH_COMMON_ARGS": f"-F none -o UserKnownHostsFile={lab.state.known_hosts}",
                    "ANSIBLE_SSH_ARGS": "-o ControlMaster=no",
                },
                extravars={**defaults, **answers},
                quiet=True,
            )
        output = result.stdout.read()
        assert result.status == "successful", output
        return result, output

    assert not job("site")[0].stats["changed"]
    job("shutdown", target="gpu2")
    assert not lab.machine("gpu2").is_on
    assert "shut-down" in job("status")[1]
    job("wake", target="gpu2")
    assert lab.machine("gpu2").is_ready, lab.kubectl("describe", "node", "gpu2")


def test_the_services_run_from_the_containerfile(lab, installed, tmp_path):
    def buildah(*arguments):
        return run(
            "buildah", "--root", tmp_path / "store", "--runroot", tmp_path / "run", "--storage-driver=vfs", *arguments
        ).strip()

    (tmp_path / "pip.conf").write_text(PIP_CONF)
    base = buildah("from", "scratch")
    buildah("copy", base, debian.python_tree(), "/")
    buildah("copy", base, tmp_path / "pip.conf", "/etc/pip.conf")
    buildah("config", "--env", "PATH=/usr/local/bin:/usr/bin:/bin", base)
    buildah("commit", "--rm", base, "localhost/base")
    archive, image = tmp_path / "services.tar", "lab.invalid/metalwake:1"
    options = ("--isolation=chroot", "--network=host", "--pull-never", "--build-arg", "BASE=localhost/base")
    buildah("build", *options, "--tag", f"oci-archive:{archive}", CHECKOUT)
    for spec in MACHINES:
        lab.machine(spec.name).import_images({image: archive})

    play("-e", f"metalwake_services_image={image}")
    objects = json.loads(lab.kubectl("get", "pods,configmaps", "-n", "metalwake-system", "--output=json"))["items"]
    pods = [obj for obj in objects if obj["kind"] == "Pod" and image in [c["image"] for c in obj["spec"]["containers"]]]
    services = {pod["metadata"]["labels"]["app.kubernetes.io/name"] for pod in pods}
    assert services == {
        "metalwake-autoscaler",
        "metalwake-gpu-exporter",
        "metalwake-gpu-health",
        "metalwake-gpu-keeper",
    }
    assert not [obj["metadata"]["name"] for obj in objects if "-code" in obj["metadata"]["name"]]
