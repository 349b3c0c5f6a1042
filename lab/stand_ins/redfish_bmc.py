"""Stands in for a BMC's Redfish service on loopback, with the documents and oddities that a test gives it."""

from __future__ import annotations

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

SYSTEMS = "/redfish/v1/Systems"
_STATE_AFTER = {"On": "On", "ForceOn": "On", "ForceOff": "Off", "GracefulShutdown": "Off"}


class RedfishBmc:
    def __init__(self, key_pair: tuple[Path, Path] | None = None) -> None:
        """With a certificate and its key, it serves TLS."""
        self.documents: dict[str, Any] = {SYSTEMS: {"Members": []}}
        """By path. A number is an error status."""
        self.reset_statuses: dict[str, int] = {}
        """By reset type, a status in place of success. One of 500 or more comes after the reset is carried out."""
        self.message_id = "Base.1.8.PropertyValueNotInList"
        """What its errors say. With none, they have no body."""
        self.obeys = True
        self.resets: list[str] = []
        self._server = HTTPServer(("127.0.0.1", 0), _handler(self))
        if key_pair:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*key_pair)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if key_pair else 'http'}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def add(
        self, name: str, state: object, offered: object = None, *, action_info: object = None, **more: object
    ) -> dict[str, Any]:
        """Add a system. Its reset types are `offered` in the action itself, or in `action_info`."""
        link = f"{SYSTEMS}/{name}"
        action: dict[str, object] = {"target": f"{link}/Actions/ComputerSystem.Reset"}
        if offered is not None:
            action["ResetType@Redfish.AllowableValues"] = offered
        if action_info is not None:
            action["@Redfish.ActionInfo"] = f"{link}/ResetActionInfo"
            parameters = [{"Name": "ResetType", "AllowableValues": action_info}]
            self.documents[f"{link}/ResetActionInfo"] = {"Parameters": parameters}
        system = {"Id": name, "PowerState": state, "Actions": {"#ComputerSystem.Reset": action}, **more}
        self.documents[link] = system
        self.documents[SYSTEMS]["Members"].append({"@odata.id": link})
        return system

    def read(self, path: str) -> Any:
        return self.documents.get(path.rstrip("/"), 404)

    def reset(self, path: str, kind: str) -> int:
        link = path.partition("/Actions/")[0]
        system, status = self.documents[link], self.reset_statuses.get(kind, 204)
        self.resets.append(f"{system['Id']} {kind}")
        if self.obeys and not 400 <= status < 500:
            system["PowerState"] = _STATE_AFTER.get(kind) or ("On" if system["PowerState"] == "Off" else "Off")
        return status


def _handler(bmc: RedfishBmc) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            found = bmc.read(self.path)
            self._answer(*((found, b"") if isinstance(found, int) else (200, json.dumps(found).encode())))

        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self._answer(bmc.reset(self.path, body["ResetType"]), b"")

        def log_message(self, *_arguments: object) -> None:
            pass

        def _answer(self, status: int, body: bytes) -> None:
            if status >= 400 and bmc.message_id:
                body = json.dumps({"error": {"@Message.ExtendedInfo": [{"MessageId": bmc.message_id}]}}).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    return Handler
