"""One gRPC call, or one HTTP GET, to a Unix socket. Nodes have no gRPC library, and MicroK8s and k0s no crictl."""

from __future__ import annotations

import http.client
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_TIMEOUT_SECONDS = 5
_LARGEST_REPLY = 1 << 24
_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_DATA, _HEADERS, _RESET, _SETTINGS, _PING, _GO_AWAY, _WINDOW_UPDATE = 0, 1, 3, 4, 6, 7, 8
_END_STREAM = _ACK = 1
_END_HEADERS = 4
_INITIAL_WINDOW_SIZE = 4
_STREAM = 1
# A gRPC message follows a flag for compression and its length.
_MESSAGE_PREFIX = struct.Struct(">BI")
_LENGTH_DELIMITED = 2
_FIXED_SIZES = {1: 8, 5: 4}


def http_get(path: Path, url: str) -> bytes:
    with _connected(path) as connection:
        connection.sendall(f"GET {url} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n".encode())
        try:
            with http.client.HTTPResponse(connection) as response:
                response.begin()
                if response.status != http.client.OK:
                    raise ConnectionError(f"HTTP status {response.status}")
                return response.read(_LARGEST_REPLY)
        except http.client.HTTPException as error:
            raise ConnectionError("the reply is not HTTP") from error


def grpc_call(path: Path, method: str, request: bytes) -> bytes:
    """The reply's message. A call that fails has none, so the reply's headers need not be decoded."""
    headers = {
        ":method": "POST",
        ":scheme": "http",
        ":path": method,
        ":authority": "localhost",
        "content-type": "application/grpc",
        "te": "trailers",
    }
    # HPACK's plainest form: nothing is indexed, and each length fits in one byte.
    block = b"".join(
        bytes([0, len(name)]) + name.encode() + bytes([len(value)]) + value.encode() for name, value in headers.items()
    )
    with _connected(path) as connection:
        connection.sendall(
            _PREFACE
            + _frame(_SETTINGS, 0, 0, struct.pack(">HI", _INITIAL_WINDOW_SIZE, _LARGEST_REPLY))
            + _frame(_WINDOW_UPDATE, 0, 0, struct.pack(">I", _LARGEST_REPLY))
            + _frame(_HEADERS, _END_HEADERS, _STREAM, block)
            + _frame(_DATA, _END_STREAM, _STREAM, _MESSAGE_PREFIX.pack(0, len(request)) + request)
        )
        body = _read_stream(connection)
    message = body[_MESSAGE_PREFIX.size :]
    if not body.startswith(_MESSAGE_PREFIX.pack(0, len(message))):
        raise ConnectionError(f"it refuses {method}")
    return message


def protobuf_fields(message: bytes, number: int) -> list[bytes]:
    """Each value of the message's string, message or map field of that number."""
    values, position = [], 0
    while position < len(message):
        tag, position = _varint(message, position)
        if tag & 7 in _FIXED_SIZES:
            position += _FIXED_SIZES[tag & 7]
            continue
        length, position = _varint(message, position)
        if tag & 7 == _LENGTH_DELIMITED:
            if tag >> 3 == number:
                values.append(message[position : position + length])
            position += length
    return values


@contextmanager
def _connected(path: Path) -> Iterator[socket.socket]:
    # A socket's address holds 107 bytes, and a path below another root may be longer.
    handle = os.open(path, os.O_PATH)
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(_TIMEOUT_SECONDS)
            connection.connect(f"/proc/self/fd/{handle}")
            yield connection
    finally:
        os.close(handle)


def _frame(kind: int, flags: int, stream: int, payload: bytes) -> bytes:
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


def _read_stream(connection: socket.socket) -> bytes:
    body = b""
    with connection.makefile("rb") as frames:
        while len(head := frames.read(9)) == 9:
            kind, flags = head[3:5]
            payload = frames.read(int.from_bytes(head[:3], "big"))
            if kind == _DATA:
                body += payload
            if kind in (_RESET, _GO_AWAY) or (kind in (_DATA, _HEADERS) and flags & _END_STREAM):
                break
            if kind in (_SETTINGS, _PING) and not flags & _ACK:
                connection.sendall(_frame(kind, _ACK, 0, payload if kind == _PING else b""))
    return body


def _varint(message: bytes, start: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(message[start : start + 10]):
        value |= (byte & 0x7F) << (7 * count)
        if byte < 0x80:
            return value, start + count + 1
    raise ValueError("the reply is not a protobuf message")
