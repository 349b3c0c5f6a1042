"""Small helpers for running things on the host."""

from __future__ import annotations

import fcntl
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, TypeVar

from lab.errors import LabError

CHECKOUT = Path(__file__).resolve().parent.parent
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# Time limits, in seconds, that only a hang reaches: for a download, a build or a playbook, and for a command that is
# sent to a machine or to the API server.
LONG_COMMAND, SHORT_COMMAND = 3600, 300

_T = TypeVar("_T")


def run_to_end(
    command: Sequence[str | Path], timeout: float | None, *, stdin_text: str | None = None, **options: Any
) -> subprocess.CompletedProcess[str]:
    """Like `subprocess.run`, but a command that is cut short takes all that it has started with it.

    Otherwise the workers of a playbook that timed out would go on switching machines under the next test.
    """
    with subprocess.Popen(command, text=True, errors="replace", **options) as process:
        try:
            output, errors = process.communicate(stdin_text, timeout)
        except KeyboardInterrupt:
            # The terminal has told the others too, and they may need to clean up.
            process.kill()
            raise
        except subprocess.TimeoutExpired as late:
            _kill_tree(process.pid)
            said = ((late.stdout or b"") + (late.stderr or b"")).decode(errors="replace").strip()[-2000:]
            raise LabError(f"`{' '.join(map(str, command))}` did not end in {timeout:g} s.\n{said}".strip()) from None
        except BaseException:
            _kill_tree(process.pid)
            raise
    return subprocess.CompletedProcess(command, process.returncode, output, errors)


def _kill_tree(pid: int) -> None:
    """By parentage, because Ansible's workers leave their process group. A stopped process starts no new child."""
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, signal.SIGSTOP)
        for child in _children(pid):
            _kill_tree(child)
        os.kill(pid, signal.SIGKILL)


def _children(parent: int) -> Iterator[int]:
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if int((process / "stat").read_bytes().rpartition(b")")[2].split()[1]) == parent:
                yield int(process.name)


def run(
    *command: str | Path, stdin: str = "", env: Mapping[str, str] | None = None, timeout: float = LONG_COMMAND
) -> str:
    """The command's output. If it fails, the error holds the end of what it said."""
    pipe = subprocess.PIPE
    done = run_to_end(command, timeout, stdin_text=stdin, env=env, stdin=pipe, stdout=pipe, stderr=pipe)
    if done.returncode:
        said = (done.stdout + done.stderr).strip()[-2000:]
        raise LabError(f"`{' '.join(map(str, command))}` exited with {done.returncode}:\n{said}")
    return done.stdout


def write(path: Path, text: str, mode: int = 0o644) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(mode)
    path.chmod(mode)
    path.write_text(text)
    return path


def log_tail(log: Path, lines: int = 15) -> str:
    return "\n".join([f"The end of {log}:", *log.read_text(errors="replace").splitlines()[-lines:]])


def eventually(
    probe: Callable[[], _T | Literal[False] | None], timeout: float = 60, interval: float = 0.1, *, what: str = ""
) -> _T:
    """The first true value of `probe()`."""
    deadline = time.monotonic() + timeout
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise LabError(f"Gave up after {timeout:g} s of waiting for {what or probe}.")
        time.sleep(interval)
    return value


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


@contextmanager
def locked(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
