"""The reasons to stay on that only the host knows."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Callable, Collection
from pathlib import Path

from ...errors import MetalwakeError
from ..holds import Hold, HoldKind
from .files import run
from .processes import Process, guard_ancestry, has_pods, outside_pods
from .programs import GPU_HOUSEKEEPERS, GPU_TOOLS
from .text import plain

# The title of a connection that has logged in, with or without a command running. Those that have not carry brackets.
_SSH_LOGIN = re.compile(r"sshd(?:-session)?: ([^\s\[]+?)(?:@(?:notty|pts/\S+|internal-sftp\S*))?")
_COMPUTE_DEVICES = ("/dev/nvidia-uvm", "/dev/kfd")
# Desktops keep a render node open too, so it counts only once its compute engine has been used.
_DRM_COMPUTE = re.compile(r"^drm-(?:engine-compute|cycles-ccs):\s*[1-9]", re.MULTILINE)
# The names as /proc shows them, cut at 15 characters.
_CONTROL_PLANE = ("etcd", "kube-apiserver", "k3s-server", "k8s-dqlite")
# Outside pods, a drain moves none of these. Ceph's clients, crash reporter and exporter serve nobody else.
_CEPH = {
    "ceph-osd": "a Ceph OSD",
    "crimson-osd": "a Ceph OSD",
    "ceph-mon": "a Ceph monitor",
    "ceph-mgr": "a Ceph manager",
    "ceph-mds": "a Ceph metadata server",
    "radosgw": "a Ceph object gateway",
    "rbd-mirror": "a Ceph mirror",
    "cephfs-mirror": "a Ceph mirror",
}
_QUORUM = {"corosync": "a Corosync member", "corosync-qnetd": "a Corosync arbiter", "glusterd": "a GlusterFS peer"}
_KUBELETS = ("kubelet", "kubelite", "k3s", "k3s-agent", "k3s-server")


def host_holds(ignore: Collection[str], root: Path = Path("/")) -> list[Hold]:
    """A check that gets no answer also counts as a hold."""
    processes = outside_pods(root)
    has_logind = (root / "run/systemd/seats").is_dir() and (root / "run/dbus/system_bus_socket").exists()
    questions: dict[HoldKind, Callable[[], list[str]]] = {
        "login": lambda: _ssh_logins(processes) + (_other_logins() if has_logind else []),
        "inhibitor": lambda: _inhibitors() if has_logind else [],
        "gpu": lambda: [
            f"{one.name} (pid {one.pid}) uses a GPU outside any pod" for one in processes if _computes(one)
        ],
        "ceph": lambda: _daemons(processes, _CEPH),
        "quorum": lambda: _daemons(processes, _QUORUM),
    }
    holds = []
    for kind, question in questions.items():
        if kind not in ignore:
            try:
                reasons = question()
            except MetalwakeError as error:
                reasons = [str(error)]
            holds += [Hold(kind, plain(reason, 300)) for reason in dict.fromkeys(reasons)]
    return holds


def control_plane_program(root: Path = Path("/")) -> str | None:
    """An etcd member that runs as a host service has no label on its Node to tell by."""
    return next((process.name for process in outside_pods(root) if process.name in _CONTROL_PLANE), None)


def runs_kubernetes(root: Path = Path("/")) -> bool:
    """Pods outlive their kubelet, so either counts."""
    return has_pods(root) or any(process.name in _KUBELETS for process in outside_pods(root))


def _daemons(processes: list[Process], known: dict[str, str]) -> list[str]:
    """Also by the command line, since a daemon may rename its main thread."""
    names = (name for one in processes for name in (one.name, one.title().partition(" ")[0].rpartition("/")[2]))
    return [f"it runs {known[name]}" for name in names if name in known]


def _ssh_logins(processes: list[Process]) -> list[str]:
    """Read from sshd's titles: logind sees no connection where PAM is off, and utmp none without a terminal."""
    ours = guard_ancestry(processes)
    matches = (_SSH_LOGIN.fullmatch(process.title()) for process in processes if process.pid not in ours)
    return [f"{match[1]} is connected over SSH" for match in matches if match]


def _logind(method: str) -> list[list[object]]:
    manager = ["org.freedesktop.login1", "/org/freedesktop/login1", "org.freedesktop.login1.Manager"]
    rows: list[list[object]] = json.loads(run(["busctl", "--json=short", "call", *manager, method]))["data"][0]
    return rows


def _other_logins() -> list[str]:
    logins = []
    for row in _logind("ListSessions"):
        try:
            shown = run(["loginctl", "show-session", str(row[0])])
        except MetalwakeError:
            if row in _logind("ListSessions"):
                raise
            continue
        session = dict(line.split("=", 1) for line in shown.splitlines() if "=" in line)
        is_person = session.get("Class") in ("user", "user-early") and session.get("Type") != "unspecified"
        if is_person and session.get("State") != "closing" and session.get("Service") != "sshd":
            logins.append(f"{row[2]} is logged in on {session.get('TTY') or session.get('Service')}")
    return logins


def _inhibitors() -> list[str]:
    return [
        f"{who} blocks shutdown: {why}"
        for what, who, why, mode in (row[:4] for row in _logind("ListInhibitors"))
        if "shutdown" in str(what).split(":") and str(mode).startswith("block")
    ]


def _computes(process: Process) -> bool:
    if process.name in GPU_HOUSEKEEPERS + GPU_TOOLS or process.was_killed():
        return False
    for descriptor, target in process.open_files:
        if target in _COMPUTE_DEVICES:
            return True
        if target.startswith("/dev/dri/renderD"):
            with contextlib.suppress(OSError):
                if _DRM_COMPUTE.search((process.folder / "fdinfo" / descriptor).read_text()):
                    return True
    return False
