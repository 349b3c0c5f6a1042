"""/metrics and /health. Neither waits for the driver."""

from __future__ import annotations

import json
import logging
import socket
import socketserver
from datetime import UTC, datetime
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from .page import Page

log = logging.getLogger(__name__)


# http.server's own server class looks up the machine's name when it binds, which stalls where DNS is down.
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


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    # A client that falls silent gives its thread back.
    timeout = 90

    def do_GET(self) -> None:
        page = self.server.page
        match self.path.partition("?")[0]:
            case "/metrics":
                self._reply("text/plain; version=0.0.4; charset=utf-8", page.text())
            case "/health":
                # Always 200: restarting the exporter does not mend a driver.
                now = datetime.now(UTC).isoformat(timespec="seconds")
                health = {"status": "ok", "timestamp": now, "driver": page.driver}
                self._reply("application/json", json.dumps(health).encode())
            case _:
                self.send_error(HTTPStatus.NOT_FOUND, explain="Try /metrics or /health")

    do_HEAD = do_GET

    def _reply(self, content_type: str, body: bytes) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        log.debug("%s %r", self.client_address[0], format % args)
