import itertools
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import NAMESPACE
from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.credentials import connect
from lab.control_plane import ControlPlane
from lab.errors import Unavailable
from lab.host import CHECKOUT, LONG_COMMAND, run_to_end

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_numbers = itertools.count()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    """A part that only root can install is skipped by name. As root, or in CI, nothing may be missing."""
    try:
        return (yield)
    except Unavailable as error:
        if os.geteuid() == 0:
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def control_plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("control-plane"), controllers=False) as plane:
        yield plane


@pytest.fixture
def cluster(control_plane):
    return connect(str(control_plane.kubeconfig))


@pytest.fixture
def namespace(cluster):
    name = f"test-{next(_numbers)}"
    cluster.create(NAMESPACE, {"metadata": {"name": name}})
    return name


@dataclass
class AnsibleRun:
    returncode: int
    output: str

    def result(self):
        """The module's result of an ad hoc call on one host."""
        return json.JSONDecoder().raw_decode(self.output[self.output.index("=> {") + 3 :])[0]


@pytest.fixture
def ansible(tmp_path):
    """`ansible("localhost", "-m", ...)`, or `ansible("site.yml", program="ansible-playbook")`, from the checkout."""

    def run(*arguments, program="ansible", env=None):
        environment = {
            **os.environ,
            "ANSIBLE_CALLBACK_RESULT_FORMAT": "json",
            "ANSIBLE_HOME": str(tmp_path / "ansible-home"),
            "ANSIBLE_NOCOLOR": "1",
            **{name: str(value) for name, value in (env or {}).items()},
        }
        done = run_to_end(
            [Path(sys.executable).with_name(program), *map(str, arguments)],
            LONG_COMMAND,
            cwd=CHECKOUT,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        return AnsibleRun(done.returncode, done.stdout)

    return run
