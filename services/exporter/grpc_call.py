"""One gRPC call with an empty request, on a Unix socket.

The gRPC and protobuf libraries would take more memory than the rest of the exporter, for this call alone.
It needs little of HTTP/2 (RFC 9113): the reply's headers are never decoded, since a call that fails has no message.
"""

from __future__ import annotations

import socket
import time
from collections.abc import Iterator
from pathlib import Path

_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_DATA, _HEADERS, _RESET, _SETTINGS, _PING, _GO_AWAY, _WINDOW = 0, 1, 3, 4, 6, 7, 8
_END_STREAM = _ACK = 1
_END_HEADERS, _PADDED = 4, 8
_INITIAL_WINDOW = b"\x00\x04"
# The most that the server may send. A crowded node's reply can pass gRPC's usual limit of 4 MiB.
_LARGEST = (64 * 2**20).to_bytes(4)
_VARINT, _BYTES = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


def _frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload


def _request(method: str) -> bytes:
    fields = {":method": "POST", ":scheme": "http", ":path": method, ":authority": "localhost"}
    fields |= {"content-type": "application/grpc", "te": "trailers"}
    # Literal fields, each shorter than 127 bytes (RFC 7541, 6.2.2).
    headers = "".join(f"\0{chr(len(name))}{name}{chr(len(value))}{value}" for name, value in fields.items())
    return (
        _PREFACE
        + _frame(_SETTINGS, 0, 0, _INITIAL_WINDOW + _LARGEST)
        + _frame(_WINDOW, 0, 0, _LARGEST)
        + _frame(_HEADERS, _END_HEADERS, 1, headers.encode())
        + _frame(_DATA, _END_STREAM, 1, bytes(5))
    )


def _receive(server: socket.socket, size: int, deadline: float) -> bytes:
    received = bytearray()
    while len(received) < size:
        if (left := deadline - time.monotonic()) <= 0:
            raise TimeoutError("timed out")
        server.settimeout(left)
        if not (more := server.recv(min(size - len(received), 65536))):
            raise ConnectionError("it closed the connection")
        received += more
    return bytes(received)


def call(path: Path, method: str, timeout: float) -> memoryview:
    """The reply's message. Raises OSError if there is none."""
    deadline, body = time.monotonic() + timeout, bytearray()
    with socket.socket(socket.AF_UNIX) as server:
        server.settimeout(timeout)
        server.connect(str(path))
        server.sendall(_request(method))
        while True:
            head = _receive(server, 9, deadline)
            kind, flags, payload = head[3], head[4], _receive(server, int.from_bytes(head[:3]), deadline)
            if kind == _DATA:
                body += payload[1 : len(payload) - payload[0]] if flags & _PADDED and payload else payload
            elif kind in (_SETTINGS, _PING) and not flags & _ACK:
                server.sendall(_frame(kind, _ACK, 0, payload if kind == _PING else b""))
            if kind in (_RESET, _GO_AWAY) or (kind in (_DATA, _HEADERS) and flags & _END_STREAM):
                break
    if len(body) < 5 or body[0] or int.from_bytes(body[1:5]) != len(body) - 5:
        raise ConnectionError("it refused the call")
    return memoryview(body)[5:]


def _varint(message: memoryview, position: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(message[position : position + 10]):
        value |= (byte & 127) << 7 * count
        if byte < 128:
            return value, position + count + 1
    raise ConnectionError("its reply is damaged")


def fields(message: memoryview, wanted: int) -> Iterator[memoryview]:
    """Each string or message that has this field number in a protobuf message."""
    position = 0
    while position < len(message):
        tag, position = _varint(message, position)
        if tag & 7 == _VARINT:
            position = _varint(message, position)[1]
            continue
        size, position = _varint(message, position) if tag & 7 == _BYTES else (_FIXED_SIZES.get(tag & 7, -1), position)
        if not 0 <= size <= len(message) - position:
            raise ConnectionError("its reply is damaged")
        if tag == wanted << 3 | _BYTES:
            yield message[position : position + size]
        position += size
