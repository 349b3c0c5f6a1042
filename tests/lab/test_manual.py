"""A new user's first hour: the README's and the getting-started page's commands, run as they are printed."""

import re
import subprocess

import pytest

from lab.host import CHECKOUT, LONG_COMMAND, run_to_end
from lab.playbooks import IMPATIENT, play

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

# These targets install from the network or start a lab of their own, so make only has to know how to build them.
PRELUDE = 'set -ex; make() { command make --dry-run "$@" >/dev/null || exit; }; sudo() { "$@"; }\n'


def script_of(page):
    """The page's commands in order. A YAML block whose first line names a file is written to it, or added to it."""
    steps = []
    for language, text in re.findall(r"^```(\w+)\n(.*?)^```", (CHECKOUT / page).read_text(), re.DOTALL | re.MULTILINE):
        if language == "sh":
            steps.append(text)
        elif language == "console":
            steps += re.findall(r"^\$ (.*\n)", text, re.MULTILINE)
        elif named := re.match(r"# (add to )?(\S+\.yml)\n", text):
            steps.append(f"cat {'>>' if named[1] else '>'} {named[2]} <<'END'\n{text}END\n")
    return "".join(steps)


def follow(page, folder):
    # A reader who forgets -i must not get the lab's inventory in its place.
    command = ["env", "--unset=ANSIBLE_INVENTORY", "bash", "-c", PRELUDE + script_of(page)]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = run_to_end(command, LONG_COMMAND, cwd=folder, **streams)
    print(done.stdout)
    assert done.returncode == 0
    return done.stdout


@pytest.fixture
def clone(lab, tmp_path):
    """A folder like a fresh clone, and a cluster without Metalwake. A developer's own inventory.yml is left alone."""
    for path in CHECKOUT.iterdir():
        if path.name not in ("inventory.yml", "gpu-pod.yml", "metalwake-report.html"):
            (tmp_path / path.name).symlink_to(path)
    play(playbook="playbooks/uninstall.yml")
    yield tmp_path
    play(*IMPATIENT)


def test_the_readme_and_getting_started_work_as_printed(lab, clone):
    def may_sleep():
        return lab.kubectl("get", "nodes", "--selector=metalwake.io/may-sleep", "--output=name").split()

    follow("README.md", clone)
    assert lab.kubectl("get", "node", "gpu1", r"--output=jsonpath={.status.allocatable.nvidia\.com/gpu}") == "1"
    assert may_sleep() == []
    boots = lab.machine("gpu1").boots

    output = follow("docs/getting-started.md", clone)
    assert lab.machine("gpu1").boots == boots + 1
    assert may_sleep() == ["node/gpu1"]
    assert "GPU-00000000" in output.partition("+ kubectl logs")[2].partition("\n+ ")[0]
    assert "gpu1" in (clone / "metalwake-report.html").read_text()
