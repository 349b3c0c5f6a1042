"""One look at the processes outside pods: whose each is, and whether it can be somebody's work."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from enum import Enum, auto
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from . import programs
from .accounts import can_log_in, user_name
from .processes import Process, guard_ancestry, outside_pods
from .text import plain
from .work_rules import WorkRules

_USER_SLICE = re.compile(r"/user-(\d+)\.slice/")
_USER_SERVICE = re.compile(r"/user@\d+\.service/(?:[^/]+\.slice/)*([^/]+\.service)(?:/|$)")
_DESKTOP_SERVICE = re.compile(r"/user@\d+\.service/(?:session|background)\.slice/")
_SYSTEM_SERVICE = re.compile(r"/system\.slice/(?:[^/]+\.slice/)*([^/]+\.service)(?:/|$)")
# Without pam_systemd, what people start stays in the service that let them in. In the first two, root is a person too.
_LOGIN_SERVICE = re.compile(r"/(?:sshd?(?:@[^/]*)?|atd)\.service$")
_JOB_SERVICE = re.compile(r"/(?:crond?|cronie|dropbear|tailscaled|teleport)\.service$|slurm")
_CRON = ("cron", "crond", "CRON")


class Sort(Enum):
    JOB = auto()  # Work for as long as it runs, even while it waits.
    SERVICE = auto()  # A person's, and meant to run for ever. It is work while it is busy.
    OTHER = auto()  # It can only add to the load.
    IGNORED = auto()


class Survey:
    def __init__(self, rules: WorkRules, root: Path) -> None:
        self._rules, self._root = rules, root
        processes = outside_pods(root)
        self.processes = {process.pid: process for process in processes}
        self._children: dict[int, list[Process]] = defaultdict(list)
        for process in processes:
            self._children[process.parent].append(process)
        self._command_of = cache(programs.command_of)
        self._ours = guard_ancestry(processes)
        # In a container, everything inherits the login that started the container.
        self._no_login = self.processes[1].login() if 1 in self.processes else None
        self.sorts = {process.pid: self._sort(process) for process in processes}

    def of_sort(self, *sorts: Sort) -> list[Process]:
        return [process for pid, process in self.processes.items() if self.sorts[pid] in sorts]

    def ancestors(self, process: Process) -> Iterator[Process]:
        # Bounded, since process IDs that were reused during the look can form a loop.
        for _ in self.processes:
            if process.parent not in self.processes:
                return
            process = self.processes[process.parent]
            yield process

    def user_of(self, process: Process) -> str:
        """Under sudo, this is who logged in."""
        person = self._person(process)
        return user_name(process.uid() if person is None else person)

    def describe(self, process: Process) -> str:
        command = " ".join(programs.command_of(process))
        return f"{plain(self.user_of(process), 64)} runs {plain(command, 64)} (pid {process.pid})"

    def _sort(self, process: Process) -> Sort:
        if process.is_kernel or process.has_ended or programs.is_system_program(process) or process.was_killed():
            return Sort.IGNORED
        family = [process, *self.ancestors(process)]
        if process.pid in self._ours or any(one.pid == os.getpid() for one in family) or self._is_ignored(family):
            return Sort.IGNORED
        # Our own login starts these too.
        if _DESKTOP_SERVICE.search(process.cgroup) and not process.has_terminal:
            return Sort.IGNORED
        person = self._person(process)
        if person is None or programs.is_helper(process):
            return Sort.OTHER
        if programs.is_shell(process) and self._has_no_work_of_its_own(process):
            return Sort.OTHER
        if programs.only_starts_another(process) and self._started_only_the_ignored(process):
            return Sort.OTHER
        if process.has_terminal:
            return Sort.JOB
        service = _USER_SERVICE.search(process.cgroup)
        if service and not self._is_from_systemd_run(service[1], f"run/user/{person}"):
            lingers = (self._root / "var/lib/systemd/linger" / user_name(person)).exists()
            return Sort.SERVICE if lingers else Sort.OTHER
        return Sort.SERVICE if _serves_an_editor(family) else Sort.JOB

    def _has_no_work_of_its_own(self, shell: Process) -> bool:
        """A shell such as `sh -c tmux` is work only if what it started is.

        A script counts as work even between its steps.
        """
        if programs.waits_for_commands(shell):
            return True
        may_be_idle = (programs.is_shell, programs.is_helper, programs.is_editor_server)
        children = (child for child in self._children[shell.pid] if not child.has_ended)
        return programs.only_starts_another(shell) and any(test(child) for child in children for test in may_be_idle)

    def _started_only_the_ignored(self, wrapper: Process) -> bool:
        children = self._children[wrapper.pid]
        return bool(children) and all(self._is_ignored([child]) for child in children)

    def _is_ignored(self, family: list[Process]) -> bool:
        users, commands = self._rules.ignore_users, self._rules.ignore_commands
        if users and any(fnmatchcase(self.user_of(family[0]), pattern) for pattern in users):
            return True
        # Everything descends from process 1.
        named = (self._command_of(one) for one in family if commands and one.pid != 1)
        names = (name for words in named for name in (*words, " ".join(words)))
        return any(fnmatchcase(name, pattern) for name in names for pattern in commands)

    def _person(self, process: Process) -> int | None:
        """The user ID of whoever started it. None if the system did."""
        uid = self._starter(process)
        if uid is None or not can_log_in(uid):
            return None
        by_cron = "/cron" in process.cgroup or any(one.name in _CRON for one in self.ancestors(process))
        return None if uid == 0 and by_cron else uid

    def _starter(self, process: Process) -> int | None:
        """A process keeps its control group and its login through nohup, setsid and sudo."""
        if user_slice := _USER_SLICE.search(process.cgroup):
            return int(user_slice[1])
        if (login := process.login()) and login != self._no_login:
            return login.uid
        uid, service = process.uid(), _SYSTEM_SERVICE.search(process.cgroup)
        if service and self._is_from_systemd_run(service[1], "run"):
            return uid if can_log_in(uid) else 0
        if _LOGIN_SERVICE.search(process.cgroup):
            return uid
        runs_jobs = process.cgroup == "/" or _JOB_SERVICE.search(process.cgroup) or (service and process.has_terminal)
        return uid if uid and runs_jobs else None

    def _is_from_systemd_run(self, unit: str, runtime_folder: str) -> bool:
        """D-Bus starts its services in the same way."""
        transient = self._root / runtime_folder / "systemd/transient" / unit
        return not unit.startswith("dbus-") and os.path.lexists(transient)


def _serves_an_editor(family: list[Process]) -> bool:
    """A program that was started in one of the editor's terminals does not count as serving the editor."""
    for process in family:
        if process.has_terminal:
            return False
        if programs.is_editor_server(process):
            return True
    return False
