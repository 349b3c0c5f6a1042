"""Running playbooks from a test or a benchmark."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from lab.errors import LabError
from lab.host import CHECKOUT, LONG_COMMAND, run_to_end

IMPATIENT = ("-e", "@lab/impatient.yml")
REPAIR = ("-e", "metalwake_repair_group=nvidia")
WAKE_SLEEPERS = ("-e", "metalwake_wake_sleepers=true")


def play(
    *arguments: object,
    playbook: str | Path = "site.yml",
    succeeds: bool = True,
    cwd: Path = CHECKOUT,
    env: Mapping[str, str] | None = None,
) -> str:
    """All that the run printed."""
    command = ["ansible-playbook", str(playbook), *map(str, arguments)]
    pipe = subprocess.PIPE
    done = run_to_end(command, LONG_COMMAND, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe)
    if (done.returncode == 0) != succeeds:
        raise LabError(f"{playbook} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout + done.stderr


def changed_tasks(output: str) -> list[str]:
    tasks = re.split(r"^TASK \[", output, flags=re.MULTILINE)[1:]
    return [task.partition("]")[0] for task in tasks if re.search(r"^changed: ", task, re.MULTILINE)]
