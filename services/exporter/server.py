"""/metrics and /health. Neither waits for the driver.

http.server would load OpenSSL and the mail parser, which take a fifth of the memory that the exporter may use.
"""

from __future__ import annotations

import json
import logging
import re
import socket
import socketserver
import time
from typing import Any

from .page import Page

_OK = "200 OK"
_LONGEST_HEAD = 65536
_REQUEST = re.compile(r"([A-Z]+) (/[^\s?]*)(?:\?\S*)? HTTP/1\.([01])\n")
# No body is ever read, so nothing may follow a request that has one.
_LAST_REQUEST = re.compile(r"\n(connection:.*close|content-length:|transfer-encoding:)", re.IGNORECASE)

log = logging.getLogger(__name__)


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, host: str, port: int, page: Page) -> None:
        self.page = page
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.debug("A request from %s failed.", client_address[0], exc_info=True)


class _Handler(socketserver.StreamRequestHandler):
    server: Server
    disable_nagle_algorithm = True
    # A client that falls silent gives its thread back.
    timeout = 90

    def handle(self) -> None:
        keep_open = True
        while keep_open and (head := self._read_head()):
            log.debug("%s %r", self.client_address[0], head.partition("\n")[0])
            request = _REQUEST.match(head) if head.endswith("\n\n") else None
            status, kind, body = self._answer(request[1], request[2]) if request else _plain("400 Bad Request")
            keep_open = bool(request and request[3] == "1" and status == _OK and not _LAST_REQUEST.search(head))
            fields = f"Content-Type: {kind}\r\nContent-Length: {len(body)}\r\n"
            fields += "" if keep_open else "Connection: close\r\n"
            self.wfile.write(f"HTTP/1.1 {status}\r\n{fields}\r\n".encode())
            if not (request and request[1] == "HEAD"):
                self.wfile.write(body)

    def _read_head(self) -> str:
        """It ends in an empty line unless it was cut short or is too long."""
        lines, room = [], _LONGEST_HEAD
        while line := self.rfile.readline(room):
            room -= len(line)
            lines.append(line.replace(b"\r\n", b"\n"))
            if lines[-1] == b"\n" or not _REQUEST.match(lines[0].decode("latin-1")):
                break
        return b"".join(lines).decode("latin-1")

    def _answer(self, method: str, path: str) -> tuple[str, str, bytes]:
        page = self.server.page
        if method not in ("GET", "HEAD"):
            return _plain("501 Not Implemented")
        if path == "/metrics":
            return _OK, "text/plain; version=0.0.4; charset=utf-8", page.text()
        if path == "/health":
            # Always 200: restarting the exporter does not fix a driver.
            now = time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime())
            return (
                _OK,
                "application/json",
                json.dumps({"status": "ok", "timestamp": now, "driver": page.driver}).encode(),
            )
        return _plain("404 Not Found")


def _plain(status: str) -> tuple[str, str, bytes]:
    return status, "text/plain", f"{status}. Try GET /metrics or GET /health.\n".encode()
