"""The scan of /proc across a Unix socket, so that the process which serves HTTP needs no privileges."""

from __future__ import annotations

import json
import logging
import socket
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from .descriptors import Descriptor, Scan, scan

_LONGEST_REQUEST = 65536
_PATIENCE = 10

log = logging.getLogger(__name__)


def listen(path: Path) -> socket.socket:
    path.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    # Only the containers of this pod see the folder.
    path.chmod(0o666)
    listener.listen()
    return listener


def serve(listener: socket.socket, proc: str) -> NoReturn:
    """A request is only the names of the nodes to leave alone. It cannot choose what is read."""
    while True:
        connection, _address = listener.accept()
        with suppress(OSError), connection, connection.makefile("rb") as request:
            connection.settimeout(_PATIENCE)
            leave_alone = request.readline(_LONGEST_REQUEST).decode(errors="replace").split()
            connection.sendall(json.dumps(scan(proc, leave_alone)).encode())


class RemoteScan:
    def __init__(self, path: Path, timeout: float) -> None:
        self._path = path
        self._timeout = timeout
        self._failing = False

    def __call__(self, leave_alone: Collection[str]) -> Scan:
        try:
            with socket.socket(socket.AF_UNIX) as helper, helper.makefile("rb") as reply:
                helper.settimeout(self._timeout)
                helper.connect(str(self._path))
                helper.sendall(f"{' '.join(leave_alone)}\n".encode())
                rows, complete = json.load(reply)
        except (OSError, ValueError) as error:
            if not self._failing:
                log.warning("No process is listed until the helper answers on %s: %s.", self._path, error)
            self._failing = True
            return Scan([], complete=False)
        self._failing = False
        return Scan([Descriptor(*row) for row in rows], complete)
