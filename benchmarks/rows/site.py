"""site.yml with nothing to change, on the lab, beside one ping of the same hosts."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from benchmarks.figure import Figure
from benchmarks.on_lab import all_awake, installed
from benchmarks.probes import medians
from lab.host import run
from lab.playbooks import IMPATIENT, changed_tasks, play

# Each run then pays for its own logins, and none inherits the connections of the one before.
_FRESH_LOGINS = "--ssh-extra-args=-o ControlPath={folder}/%h-{number}"


def measure() -> Iterator[Figure]:
    lab = installed()
    logins = (_FRESH_LOGINS.format(folder=lab.state.ssh_connections, number=number) for number in range(100))

    def unchanged(*arguments: str) -> str:
        output = play(*IMPATIENT, next(logins), *arguments)
        assert not changed_tasks(output), output
        return output

    with all_awake(lab):
        commands = Counter(re.findall(r"^<(\S+)> SSH: EXEC ", unchanged("-vvv"), re.MULTILINE))
        ours, ping = medians(3, unchanged, lambda: run("ansible", "all", "-m", "ping", next(logins)))
    yield Figure("site.yml with nothing to change / ping", ours, "s", ping, max_ratio=10)
    yield Figure("SSH commands a host, module runs among them", max(commands.values()), "", at_most=6)
