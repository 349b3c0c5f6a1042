"""Users' requests to keep the machine on: one small file each, in a folder that all may write to.

Anybody can put anything there, and root reads it. So the file system says whose a request is and how old it is.
"""

from __future__ import annotations

import contextlib
import json
import os
import stat
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from .accounts import user_name
from .text import plain

FOLDER = "/var/lib/metalwake-keep-awake"
REASON_LENGTH = 100
_PREFIX = "request-"
_MOST_BYTES = 2048


class Request(NamedTuple):
    until: float
    uid: int
    reason: str

    def describe(self, end: str) -> str:
        return f"{plain(user_name(self.uid), 64)} keeps it on until {end}" + (f": {self.reason}" if self.reason else "")


def active_requests(folder: Path, limit: float, now: float) -> list[Request]:
    """Each user's longest request, the longest first. None lasts more than `limit` seconds from when it was written."""
    found = filter(None, (_read(path, limit, now) for path in _files_in(folder)))
    return sorted({request.uid: request for request in sorted(found)}.values(), reverse=True)


def reasons_to_stay_on(limit: float, root: Path) -> list[str]:
    requests = active_requests(root / FOLDER.lstrip("/"), limit, time.time())
    return [one.describe(time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(one.until))) for one in requests]


def store(folder: Path, request: Request) -> None:
    """It replaces the user's earlier request. Its name is random, so that nobody else can take it first."""
    earlier = _files_of(folder, request.uid)
    with tempfile.NamedTemporaryFile("w", dir=folder, prefix=_PREFIX, delete=False) as file:
        os.fchmod(file.fileno(), 0o644)
        json.dump(request._asdict(), file)
    for path in earlier:
        path.unlink(missing_ok=True)


def cancel(folder: Path, uid: int) -> None:
    for path in _files_of(folder, uid):
        path.unlink(missing_ok=True)


def _files_in(folder: Path) -> list[Path]:
    return list(folder.glob(f"{_PREFIX}*"))


def _files_of(folder: Path, uid: int) -> list[Path]:
    files = []
    for path in _files_in(folder):
        with contextlib.suppress(FileNotFoundError):
            found = path.lstat()
            if found.st_uid == uid and stat.S_ISREG(found.st_mode):
                files.append(path)
    return files


def _read(path: Path, limit: float, now: float) -> Request | None:
    """None for a request that has ended, and for a file that is not a request."""
    with contextlib.suppress(OSError, ValueError, TypeError, OverflowError, RecursionError):
        # A link must not lead root to another file, and a named pipe must not make it wait.
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            found = os.fstat(descriptor)
            content = os.read(descriptor, _MOST_BYTES) if stat.S_ISREG(found.st_mode) else b""
        finally:
            os.close(descriptor)
        written = Request(**json.loads(content))
        # Unlike a file's other times, its owner cannot set this one.
        until = min(float(written.until), found.st_ctime + limit, now + limit)
        if written.uid == found.st_uid and until > now:
            return Request(until, found.st_uid, plain(str(written.reason), REASON_LENGTH))
    return None
