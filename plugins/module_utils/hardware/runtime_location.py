"""Which container runtime runs the machine's pods, and where its socket and its config are."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from pathlib import Path

from .daemons import Daemon, find_daemons
from .kubelet import k3s_settings, last_setting
from .runtime_config import read_config
from .sysfs import inside, matching

CONTAINERD, CRIO = "containerd", "cri-o"

_CONTAINERD_SOCKET, _CONTAINERD_CONFIG = "/run/containerd/containerd.sock", "/etc/containerd/config.toml"
_CRIO_SOCKET, _CRIO_CONFIG, _CRIO_DROP_INS = "/run/crio/crio.sock", "/etc/crio/crio.conf", "/etc/crio/crio.conf.d"
_K3S_SOCKET = "/run/k3s/containerd/containerd.sock"
# RKE2 comes before k3s, whose socket it uses.
_DISTRIBUTIONS = ("rke2", "k3s", "k0s", "microk8s")
_K3S_PROGRAM = re.compile(r"(/.*)/data/[^/]+/bin/[^/]+")


@dataclass(frozen=True)
class RuntimeLocation:
    name: str | None = None
    distribution: str | None = None
    """Set where the runtime is a distribution's own, which writes its config."""
    socket: str | None = None
    configs: tuple[str, ...] = ()
    """The main file, and then the patterns of its drop-ins."""


def locate_runtime(root: Path, kubelet_socket: str | None) -> RuntimeLocation:
    """Several may run, such as Docker's containerd beside that of k3s. The one that the kubelet uses counts."""
    running = [
        _crio(root, daemon) if daemon.name == "crio" else _containerd(root, daemon)
        for daemon in find_daemons(root, ("containerd", "crio"))
    ]
    if running and kubelet_socket:
        used = (one for one in running if _socket_file(root, one.socket or "") == _socket_file(root, kubelet_socket))
        return next(used, RuntimeLocation(socket=kubelet_socket))
    if running:
        # Docker installs a containerd of its own, whereas the other runtimes are run only for Kubernetes.
        return max(
            running, key=lambda one: (bool(one.distribution), one.name == CRIO, one.socket == _CONTAINERD_SOCKET)
        )
    # A package may wrap the runtime in a program of another name.
    return replace(_installed(root), socket=kubelet_socket)


def _socket_file(root: Path, path: str) -> Path:
    return inside(root, re.sub("^/var/run/", "/run/", path))


def _containerd(root: Path, daemon: Daemon) -> RuntimeLocation:
    config, socket = daemon.flag("c", "config"), daemon.flag("a", "address")
    signs = f"{daemon.started_by} {daemon.program} {config} {socket}"
    distribution = next((name for name in _DISTRIBUTIONS if name in signs), None)
    if distribution in ("k3s", "rke2"):
        # k3s wipes its containerd's command line.
        config, socket = config or _k3s_config(root, distribution, daemon.program), socket or _K3S_SOCKET
    config = config or _CONTAINERD_CONFIG
    socket = socket or "".join(read_config(root, [config]).get(("grpc", "address"), [])) or _CONTAINERD_SOCKET
    return RuntimeLocation(CONTAINERD, distribution, socket, (config,))


def _k3s_config(root: Path, distribution: str, program: str = "") -> str:
    unpacked = _K3S_PROGRAM.fullmatch(program)
    data_dir = unpacked[1] if unpacked else last_setting(k3s_settings(root, distribution), "data-dir").rstrip("/")
    return f"{data_dir or f'/var/lib/rancher/{distribution}'}/agent/etc/containerd/config.toml"


def _crio(root: Path, daemon: Daemon) -> RuntimeLocation:
    configs = (daemon.flag("c", "config") or _CRIO_CONFIG, f"{daemon.flag('d', 'config-dir') or _CRIO_DROP_INS}/*")
    socket = daemon.flag("listen") or "".join(read_config(root, configs).get(("crio", "api", "listen"), []))
    return RuntimeLocation(CRIO, None, socket or _CRIO_SOCKET, configs)


def _installed(root: Path) -> RuntimeLocation:
    """The runtime that would run, when none is running. A distribution uses its own containerd, not the machine's."""
    candidates = (
        *(RuntimeLocation(CONTAINERD, name, None, (_k3s_config(root, name),)) for name in ("rke2", "k3s")),
        RuntimeLocation(CONTAINERD, "k0s", None, ("/etc/k0s/containerd.toml", "/etc/k0s/containerd.d/*.toml")),
        RuntimeLocation(CONTAINERD, "microk8s", None, ("/var/snap/microk8s/current/args/containerd.toml",)),
        RuntimeLocation(CRIO, None, None, (_CRIO_CONFIG, f"{_CRIO_DROP_INS}/*")),
        RuntimeLocation(CONTAINERD, None, None, (_CONTAINERD_CONFIG,)),
    )
    present = (one for one in candidates if any(matching(root, pattern) for pattern in one.configs))
    return next(present, RuntimeLocation())
