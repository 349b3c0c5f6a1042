"""A stand-in for the kubelet's log endpoint, on loopback, so that a bare API server can answer `pods/log`."""

from __future__ import annotations

import ssl
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from ansible_collections.metalwake.k8s.plugins.module_utils.cluster.client import Object
from lab.certificates import Authority


@contextmanager
def serve_logs(logs: Mapping[str, Path], folder: Path) -> Iterator[Object]:
    """`logs` has a file for each container's name. Yields the Node status that leads the API server here."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            url = urlsplit(self.path)
            log = logs.get(url.path.rpartition("/")[2])
            if not (log and log.exists()):
                self.send_error(404)
                return
            tail = int(parse_qs(url.query).get("tailLines", ["0"])[0])
            self.send_response(200)
            self.end_headers()
            self.wfile.writelines(log.read_bytes().splitlines(keepends=True)[-tail:])

    Authority(folder).issue("kubelet", "CN=kubelet", [], ["127.0.0.1"])
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "kubelet.crt", folder / "kubelet.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield {
                "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": server.server_port}},
            }
        finally:
            server.shutdown()
