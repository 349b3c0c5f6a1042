"""The folder that holds one running lab."""

from __future__ import annotations

import os
from pathlib import Path

from lab.errors import LabError

DIRECTORY_VARIABLE = "METALWAKE_LAB_DIR"
# Short, and apart from the checkout: it holds Unix sockets, whose paths may not pass 107 bytes.
DEFAULT_DIRECTORY = Path("/var/lib/metalwake-lab")
_LONGEST_PATH = 60


class State:
    def __init__(self, directory: Path | None = None) -> None:
        self.directory = (directory or Path(os.environ.get(DIRECTORY_VARIABLE) or DEFAULT_DIRECTORY)).resolve()
        if len(bytes(self.directory)) > _LONGEST_PATH or set(str(self.directory)) & set(" \t\n,:%\"'\\"):
            raise LabError(
                f"The lab cannot use {self.directory}: sockets and mount options need a path of at most "
                f"{_LONGEST_PATH} bytes without spaces or any of , : % \" ' \\. Choose another with --state-dir."
            )
        self.marker = self.directory / "metalwake-lab"
        self.site_process = self.directory / "site.pid"
        self.cgroups = self.directory / "cgroups"
        self.log = self.directory / "supervisor.log"
        self.socket = self.directory / "supervisor.sock"
        self.control_plane = self.directory / "control-plane"
        self.kubeconfig = self.control_plane / "kubeconfig"
        self.inventory = self.directory / "inventory.yml"
        self.ssh_key = self.directory / "id_ed25519"
        self.known_hosts = self.directory / "known_hosts"
        self.ssh_connections = self.directory / "ssh"
        self.programs = self.directory / "bin"
        self.images = self.directory / "images"
        self.image_store = self.directory / "image-store"

    def machine(self, name: str) -> Path:
        return self.directory / "machines" / name
