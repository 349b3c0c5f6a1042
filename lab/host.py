"""Small helpers for running things on the host."""

from __future__ import annotations

import fcntl
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TypeVar

from lab.errors import LabError

CHECKOUT = Path(__file__).resolve().parent.parent
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

_T = TypeVar("_T")


def run(*command: str | Path, stdin: str = "", env: Mapping[str, str] | None = None) -> str:
    """The command's output. If it fails, the error holds the end of what it said."""
    done = subprocess.run(command, input=stdin, env=env, capture_output=True, text=True, errors="replace", check=False)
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
