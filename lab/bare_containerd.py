"""The lab machines' real containerd, run alone with all its files in one folder. It starts no container."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lab import debian
from lab.errors import Unavailable
from lab.host import eventually

# These would load kernel modules, try mounts, or write outside the folder.
_UNUSED_PLUGINS = [
    "io.containerd.internal.v1.opt",
    *(f"io.containerd.snapshotter.v1.{name}" for name in ("aufs", "btrfs", "devmapper", "overlayfs", "zfs")),
]
_CRI = 'plugins."io.containerd.grpc.v1.cri"'


def config_text(folder: Path, handlers: str, default: str = "runc") -> str:
    """`handlers` is TOML below the table of runtimes, with the table's name left out, as in `[.nvidia]`."""
    runtimes = f'[.runc]\nruntime_type = "io.containerd.runc.v2"\n{handlers}'.replace(
        "[.", f"[{_CRI}.containerd.runtimes."
    )
    return (
        f"version = 2\ndisabled_plugins = {_UNUSED_PLUGINS}\n"
        f'[{_CRI}.cni]\nconf_dir = "{folder}/cni"\n'
        f'[{_CRI}.containerd]\nsnapshotter = "native"\ndefault_runtime_name = "{default}"\n{runtimes}'
    )


@contextmanager
def bare_containerd(folder: Path, config: Path, socket: Path) -> Iterator[None]:
    if os.geteuid():
        raise Unavailable("Only root can build and read the lab's machine image, which has containerd.")
    programs = debian.machine_tree() / "usr/bin"
    flags = [f"--config={config}", f"--address={socket}", f"--root={folder}/data", f"--state={folder}/state"]
    log = folder / "containerd.log"
    with log.open("wb") as output, subprocess.Popen([programs / "containerd", *flags], stderr=output) as process:
        try:
            eventually(lambda: "Start streaming server" in log.read_text(), what=f"containerd's start in {log}")
            yield
        finally:
            process.kill()
