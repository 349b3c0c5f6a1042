"""Stand-ins for the runtimes that the lab lacks. Each answers on a socket what the real one says of its handlers."""

from __future__ import annotations

import json
import socketserver
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import grpc
from google.protobuf.wrappers_pb2 import BytesValue


def _field(number: int, value: bytes) -> bytes:
    return bytes([number << 3 | 2]) + BytesValue(value=value).SerializeToString()[1:] if value else b""


@contextmanager
def containerd_2(socket: Path, programs: Mapping[str, str], default: str) -> Iterator[None]:
    """The CRI's Status call, which from containerd 2.0 on also lists the handlers."""
    runtimes = {name: {"options": {"BinaryName": program} if program else None} for name, program in programs.items()}
    config = json.dumps({"containerd": {"defaultRuntimeName": default, "runtimes": runtimes}})
    info = _field(2, _field(1, b"config") + _field(2, config.encode()))
    handlers = b"".join(_field(3, _field(1, name.encode()) + _field(2, b"\x08\x01")) for name in ("", *programs))

    def status(request: bytes, context: grpc.ServicerContext) -> bytes:
        return info + handlers if request else handlers

    server = grpc.server(ThreadPoolExecutor(1))
    methods: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {"Status": grpc.unary_unary_rpc_method_handler(status)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("runtime.v1.RuntimeService", methods)])
    server.add_insecure_port(f"unix:{socket}")
    server.start()
    try:
        yield
    finally:
        server.stop(0).wait()


@contextmanager
def replying(socket: Path, reply: bytes) -> Iterator[None]:
    """Gives this reply to whatever it is sent."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            self.request.recv(65536)
            self.request.sendall(reply)

    with socketserver.UnixStreamServer(str(socket), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


def crio_reply(programs: Mapping[str, str], default: str) -> bytes:
    """CRI-O's reply to GET /config, in one chunk."""
    tables = "".join(
        f'      [crio.runtime.runtimes.{name}]\n        runtime_path = "{program}"\n        runtime_type = "oci"\n'
        for name, program in programs.items()
    )
    body = f'[crio]\n  [crio.runtime]\n    default_runtime = "{default}"\n    [crio.runtime.runtimes]\n{tables}'
    return f"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n{len(body):x}\r\n{body}\r\n0\r\n\r\n".encode()
