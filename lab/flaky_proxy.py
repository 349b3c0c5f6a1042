"""A way to the API server on loopback whose connections are all reset every few seconds, as by a bad load balancer."""

from __future__ import annotations

import select
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from lab.control_plane import LOOPBACK, ControlPlane


class FlakyProxy:
    def __init__(self, plane: ControlPlane, folder: Path, *, reset_every: float) -> None:
        self.resets, self.kubeconfig = 0, folder / "flaky-kubeconfig"
        self._port, self._reset_every = urlsplit(plane.url).port, reset_every
        self._server = socket.create_server((LOOPBACK, 0))
        own_url = f"https://{LOOPBACK}:{self._server.getsockname()[1]}"
        self.kubeconfig.write_text(plane.kubeconfig.read_text().replace(plane.url, own_url))
        self._peers: dict[socket.socket, socket.socket] = {}
        self._closing, self._thread = threading.Event(), threading.Thread(target=self._serve)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._closing.set()
        self._thread.join()
        self._drop(*self._peers)
        self._server.close()

    def _serve(self) -> None:
        last_reset = time.monotonic()
        while not self._closing.is_set():
            if time.monotonic() > last_reset + self._reset_every:
                self._drop(*self._peers)
                self.resets, last_reset = self.resets + 1, time.monotonic()
            for source in select.select([self._server, *self._peers], [], [], 0.1)[0]:
                if source is self._server:
                    client, api = source.accept()[0], socket.create_connection((LOOPBACK, self._port))
                    self._peers |= {client: api, api: client}
                elif source in self._peers:
                    self._forward(source)

    def _forward(self, source: socket.socket) -> None:
        with suppress(OSError):
            if data := source.recv(1 << 16):
                self._peers[source].sendall(data)
                return
        self._drop(source, self._peers[source])

    def _drop(self, *connections: socket.socket) -> None:
        for connection in connections:
            del self._peers[connection]
            connection.close()
