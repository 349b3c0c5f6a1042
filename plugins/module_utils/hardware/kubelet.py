"""Where the running kubelet keeps its files, and which container runtime it uses."""

from __future__ import annotations

import re
from pathlib import Path

from .daemons import Daemon, find_daemons
from .model import Kubelet
from .sysfs import inside, matching, read

# MicroK8s and k3s run the kubelet inside a program of their own.
_K3S = ("k3s", "k3s-server", "k3s-agent")
_PROGRAMS = ("kubelet", "kubelite", *_K3S)
_SNAP_FOLDERS = {"SNAP_COMMON": "/var/snap/microk8s/common", "SNAP_DATA": "/var/snap/microk8s/current"}
# The kubelet binds this socket under a random number, and then renames it.
_POD_RESOURCES_SOCKET = re.compile(r" (/.*)/pod-resources/(?:\d+|kubelet\.sock)$", re.MULTILINE)


def find_kubelet(root: Path) -> Kubelet:
    settings = "\n".join(_settings(root, daemon) for daemon in find_daemons(root, _PROGRAMS))
    # The kernel's list of sockets also works for k3s, which wipes its command line.
    listening = _POD_RESOURCES_SOCKET.search(read(root / "proc/net/unix"))
    endpoint = last_setting(settings, "container-runtime-endpoint|containerRuntimeEndpoint")
    return {
        "root_dir": listening[1] if listening else last_setting(settings, "root-dir").rstrip("/") or None,
        "runtime_socket": endpoint.removeprefix("unix://") or None,
    }


def k3s_settings(root: Path, distribution: str = "k3s") -> str:
    """RKE2 lays its files out as k3s does."""
    main = f"/etc/rancher/{distribution}/config.yaml"
    return _joined(root, [main, *matching(root, f"{main}.d/*.yaml")])


def last_setting(settings: str, names: str) -> str:
    """The last value of a setting, whether it is written as a flag, in YAML or in JSON."""
    uncommented = re.sub(r"(?m)(^|\s)#.*", "", settings)
    values = re.findall(
        rf"""(?<![\w-])-*(?:{names})["']?(?:[ \t]*[=:][ \t]*|[ \t]+)["']?([^\s"',\]}}]+)""", uncommented
    )
    return values[-1] if values else ""


def _settings(root: Path, daemon: Daemon) -> str:
    """The kubelet's files and then its flags, so that the setting that counts comes last."""
    if daemon.name in _K3S:
        files = k3s_settings(root)
    elif daemon.name == "kubelite":
        files = _joined(root, [daemon.flag("kubelet-args-file") or f"{_SNAP_FOLDERS['SNAP_DATA']}/args/kubelet"])
        files = re.sub(r"\$\{?(SNAP_COMMON|SNAP_DATA)\}?", lambda match: _SNAP_FOLDERS[match[1]], files)
    else:
        drop_ins = matching(root, f"{daemon.flag('config-dir')}/*.conf") if daemon.flag("config-dir") else []
        files = _joined(root, [daemon.flag("config"), *drop_ins])
    return f"{files}\n{' '.join(daemon.arguments)}"


def _joined(root: Path, paths: list[str]) -> str:
    return "\n".join(read(inside(root, path)) for path in paths)
