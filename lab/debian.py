"""The two Debian 12 trees: a machine's disk, and the base of the lab's container images."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path

from lab.cache import cached
from lab.host import run
from lab.packages import require

_MACHINE = (
    "busybox-static containerd containernetworking-plugins dbus ethtool iproute2 iptables netbase openssh-server "
    "procps python3 runc sudo systemd systemd-sysv"
)
_PYTHON = "libstdc++6 netbase python3 python3-pip"
_UNREAD = [f"--dpkgopt=path-exclude=/usr/share/{folder}/*" for folder in ("doc", "info", "locale", "man")]


def machine_tree() -> Path:
    return _tree("machine", _MACHINE, ['rm "$1"/etc/ssh/ssh_host_*'])


def python_tree() -> Path:
    like_the_stock_image = [
        'rm "$1"/usr/lib/python3.11/EXTERNALLY-MANAGED',
        'ln -s /usr/bin/python3 "$1"/usr/local/bin/python',
        'ln -s /usr/bin/python3 "$1"/usr/local/bin/python3',
    ]
    return _tree("python", _PYTHON, like_the_stock_image)


def _tree(name: str, packages: str, hooks: Sequence[str]) -> Path:
    options = [
        "--mode=root",
        "--variant=essential",
        f"--include={packages}",
        "--dpkgopt=force-unsafe-io",
        *_UNREAD,
        *(f"--customize-hook={hook}" for hook in hooks),
        "bookworm",
    ]

    def build(folder: Path) -> None:
        require("mmdebstrap", "debian-archive-keyring")
        # The tree has set-uid programs that will never get an update, so other users must not reach it.
        folder.chmod(0o700)
        # Namespaces of its own, so that an interrupted build leaves no mount and no process.
        isolated = ("unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc")
        run(*isolated, "mmdebstrap", *options, folder / "root")
        shutil.rmtree(folder / "root/dev")
        (folder / "root/dev").mkdir()

    return cached(f"debian-{name}", options, build) / "root"
