"""The programs that people have left running outside Kubernetes."""

from __future__ import annotations

import time
from pathlib import Path

from . import programs
from .processes import Process
from .survey import Sort, Survey
from .work_rules import WorkRules

_SECOND_LOOK_SECONDS = 0.3


def running_jobs(rules: WorkRules, root: Path) -> list[str]:
    """It looks twice, so that the short commands of a prompt or a status line do not count."""
    if not Survey(rules, root).of_sort(Sort.JOB):
        return []
    time.sleep(_SECOND_LOOK_SECONDS)
    survey = Survey(rules, root)
    jobs = {_head_of(job, survey) for job in survey.of_sort(Sort.JOB)}
    # Name what a wrapper has started, and not the wrapper.
    wrappers = {one for job in jobs for one in survey.ancestors(job) if programs.only_starts_another(one)}
    return [f"{survey.describe(job)} outside Kubernetes" for job in sorted(jobs - wrappers)]


def _head_of(job: Process, survey: Survey) -> Process:
    """The command that the user typed, not its workers or the step that it is at."""
    head = job
    for process in survey.ancestors(job):
        is_part = survey.sorts[process.pid] is Sort.JOB or programs.is_shell(process) or process.name == "sudo"
        if not is_part or process.cgroup != job.cgroup or survey.sorts[process.pid] is Sort.IGNORED:
            break
        if process.name != "sudo" and not programs.only_starts_another(process):
            head = process
    return head
