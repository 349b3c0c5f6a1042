"""Where the gRPC server listens. Whoever reaches it can power machines off, so TCP needs mutual TLS."""

from __future__ import annotations

import ipaddress
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import grpc

from ...plugins.module_utils.errors import MetalwakeError

MAX_REQUEST_BYTES = 4 << 20
_UNIX = "unix://"
_THREADS = 8


class Tls(NamedTuple):
    cert: Path | None = None
    key: Path | None = None
    client_ca: Path | None = None


def split_address(address: str) -> tuple[str, int]:
    """`:8086` means every interface."""
    host, colon, port = address.rpartition(":")
    if not colon or not (port.isascii() and port.isdigit()) or int(port) > 65535:
        raise MetalwakeError(f"{address!r} is not an address. Write HOST:PORT, :PORT or, for gRPC, unix://PATH.")
    return host.strip("[]"), int(port)


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def credentials_for(address: str, tls: Tls, *, insecure: bool) -> grpc.ServerCredentials | None:
    """None where plain text is allowed."""
    local = address.startswith(_UNIX) or _is_loopback(split_address(address)[0])
    if tls.cert and tls.key and tls.client_ca:
        try:
            pair = (tls.key.read_bytes(), tls.cert.read_bytes())
            return grpc.ssl_server_credentials([pair], tls.client_ca.read_bytes(), require_client_auth=True)
        except OSError as error:
            raise MetalwakeError(f"Cannot read {error.filename}: {error.strerror}.") from error
    if any(tls):
        raise MetalwakeError("Mutual TLS needs all of --tls-cert, --tls-key and --tls-client-ca.")
    if not local and not insecure:
        raise MetalwakeError(
            f"Whoever reaches {address} could power machines off. Give --tls-cert, --tls-key and --tls-client-ca for "
            "mutual TLS, or accept that risk with --insecure. A loopback address or unix://PATH needs neither."
        )
    return None


def listen(address: str, credentials: grpc.ServerCredentials | None) -> grpc.Server:
    # gRPC would let a second copy share the port or take over the socket, and the two would fight over the machines.
    options = [("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", MAX_REQUEST_BYTES)]
    if address.startswith(_UNIX):
        path = Path(address.removeprefix(_UNIX)).absolute()
        target = f"unix:{path}"
        with socket.socket(socket.AF_UNIX) as probe:
            if path.is_socket() and probe.connect_ex(str(path)) == 0:
                raise MetalwakeError(f"Another program already listens on {address}. Stop it first.")
    else:
        target = f"[::]{address}" if address.startswith(":") else address
    server = grpc.server(ThreadPoolExecutor(_THREADS, "rpc"), options=options)
    try:
        server.add_secure_port(target, credentials) if credentials else server.add_insecure_port(target)
    except RuntimeError as error:
        raise MetalwakeError(
            f"Cannot listen on {address}. Check that it is free, that a socket's folder exists, and any TLS files."
        ) from error
    return server
