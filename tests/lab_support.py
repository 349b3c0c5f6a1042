"""Running playbooks on the lab."""

import re
import subprocess

from tests.support import ROOT

IMPATIENT = ("-e", "@lab/impatient.yml")
WAKE_SLEEPERS = ("-e", "metalwake_wake_sleepers=true")


def play(*arguments, playbook="site.yml", succeeds=True, cwd=ROOT, env=None):
    """All that the run printed."""
    command = ["ansible-playbook", playbook, *map(str, arguments)]
    done = subprocess.run(
        command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
    return done.stdout + done.stderr


def changed_tasks(output):
    tasks = re.split(r"^TASK \[", output, flags=re.MULTILINE)[1:]
    return [task.partition("]")[0] for task in tasks if re.search(r"^changed: ", task, re.MULTILINE)]
