"""The handlers of the container runtime, and which of them gives a pod NVIDIA's driver."""

from __future__ import annotations

import json
import posixpath
from pathlib import Path

from .model import ContainerRuntime, NvidiaRuntime
from .runtime_config import Handlers, handlers_in, read_config
from .runtime_location import CRIO, RuntimeLocation, locate_runtime
from .sysfs import exists, inside
from .toml import flatten
from .unix_calls import grpc_call, http_get, protobuf_fields

_TOOLKIT = "nvidia-container-runtime"
_TOOLKIT_FOLDERS = ("/usr/bin", "/usr/local/bin", "/usr/local/nvidia/toolkit", "/run/current-system/sw/bin")
# From the CRI's api.proto: StatusRequest{verbose: true}, and the numbers of fields of StatusResponse.
_STATUS, _VERBOSE = "/runtime.v1.RuntimeService/Status", b"\x08\x01"
_INFO, _RUNTIME_HANDLERS = 2, 3
_NAME, _VALUE = 1, 2


def find_runtime(root: Path, kubelet_socket: str | None) -> tuple[ContainerRuntime, NvidiaRuntime]:
    """A config says what the runtime will have once restarted, so it counts only where the runtime does not answer."""
    location = locate_runtime(root, kubelet_socket)
    configured = handlers_in(read_config(root, location.configs))
    answer = _ask(root, location)
    handlers = configured if answer is None else answer
    nvidia = _nvidia_handler(root, handlers)
    programs = [f"{folder}/{_TOOLKIT}" for folder in _TOOLKIT_FOLDERS]
    if nvidia and handlers.programs[nvidia].startswith("/"):
        programs.append(handlers.programs[nvidia])
    runtime: ContainerRuntime = {
        "name": location.name,
        "distribution": location.distribution,
        "config": next(iter(location.configs), None),
        "answered": answer is not None,
        "handlers": sorted(handlers.programs),
        "default_handler": handlers.default,
        "nvidia_handler": nvidia,
        "nvidia_awaits_restart": not nvidia and _nvidia_handler(root, configured) is not None,
    }
    return runtime, {"installed": any(exists(root, path) for path in programs), "handler": nvidia is not None}


def _ask(root: Path, location: RuntimeLocation) -> Handlers | None:
    if not location.socket:
        return None
    socket = inside(root, location.socket)
    try:
        if location.name == CRIO:
            # Its CRI status names the handlers' programs only in recent releases.
            return handlers_in(flatten(http_get(socket, "/config").decode()))
        return _handlers_in_status(grpc_call(socket, _STATUS, _VERBOSE))
    except (OSError, ValueError):
        return None


def _handlers_in_status(status: bytes) -> Handlers:
    """containerd adds the config that it runs with. Before 2.0, that is its only list of handlers."""
    info = {_text(entry, _NAME): _text(entry, _VALUE) for entry in protobuf_fields(status, _INFO)}
    config = json.loads(info.get("config", "{}")).get("containerd", {})
    # The default handler is listed a second time, without a name.
    programs = {name: "" for entry in protobuf_fields(status, _RUNTIME_HANDLERS) if (name := _text(entry, _NAME))}
    for name, runtime in (config.get("runtimes") or {}).items():
        programs[name] = (runtime.get("options") or {}).get("BinaryName", "")
    return Handlers(programs, config.get("defaultRuntimeName") or None)


def _text(message: bytes, number: int) -> str:
    return b"".join(protobuf_fields(message, number)).decode()


def _nvidia_handler(root: Path, handlers: Handlers) -> str | None:
    def is_nvidia(name: str) -> bool:
        program = posixpath.basename(handlers.programs[name])
        # An unknown program under NVIDIA's handler name is taken to be a wrapper around NVIDIA's runtime.
        return program.startswith(_TOOLKIT) or (name in ("nvidia", _TOOLKIT) and program not in ("runc", "crun"))

    def merit(name: str) -> tuple[bool, ...]:
        program = handlers.programs[name]
        is_there = not program.startswith("/") or exists(root, program)
        # The programs with a suffix, such as .cdi, need more setting up than the plain one.
        return is_there, name == "nvidia", name == handlers.default, program.endswith(_TOOLKIT)

    return max(filter(is_nvidia, sorted(handlers.programs)), key=merit, default=None)
