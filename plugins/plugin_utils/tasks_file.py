"""The form of a variable that names a file of tasks. Ansible would read it only after the first machine was drained."""

from __future__ import annotations

from pathlib import Path

import yaml
from ansible.parsing.vault import is_encrypted

from .forms import Unfit

_PLAY_KEYWORDS = ("hosts", "import_playbook", "ansible.builtin.import_playbook")


def tasks_file(name: str) -> str:
    """Empty text stands for no tasks. A relative path starts at the working directory."""
    if not name:
        return name
    path = Path(name).expanduser().absolute()
    try:
        content = path.read_bytes()
        if is_encrypted(content):
            return name
        # Only its shape is read, so Ansible's own tags need no meaning here.
        tasks = yaml.load(content, yaml.BaseLoader)
    except OSError as error:
        raise Unfit(f"It takes a file of tasks, and {path} cannot be read: {error.strerror}.") from None
    except yaml.YAMLError as error:
        # The error's own text quotes the line, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        raise Unfit(f"{path} is not YAML{f', at line {mark.line + 1}' if mark else ''}.") from None
    if not (tasks and isinstance(tasks, list) and all(isinstance(task, dict) for task in tasks)):
        raise Unfit(f"{path} holds no list of tasks. Start each task with a dash.")
    if any(keyword in task for task in tasks for keyword in _PLAY_KEYWORDS):
        raise Unfit(f"{path} is a playbook. Put only its tasks in the file, without hosts.")
    return name
