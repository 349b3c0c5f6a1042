"""Stands in for SSH and a host. It runs nothing, and gives the answer that the host's folder holds for each module."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Self

from ansible.errors import AnsibleError
from ansible.plugins.connection import ConnectionBase

DOCUMENTATION = """
name: simulated
short_description: Answer modules from files
description: The benchmarks' simulated hosts.
options:
  answers:
    description: The folder that holds MODULE.json for each module.
    vars:
      - name: simulated_answers
"""


class Connection(ConnectionBase):
    transport = "simulated"
    has_pipelining = always_pipeline_modules = True

    def exec_command(self, cmd: str, in_data: bytes | None = None, sudoable: bool = True) -> tuple[int, bytes, bytes]:
        module = re.search(rb"(?:ansible|plugins)\.modules\.(\w+)", in_data or b"")
        if not module:
            raise AnsibleError(f"A simulated host answers only modules, not: {cmd}")
        return 0, Path(self.get_option("answers"), f"{module[1].decode()}.json").read_bytes(), b""

    def put_file(self, in_path: str, out_path: str) -> None:
        raise AnsibleError("A simulated host has no files.")

    fetch_file = put_file

    def _connect(self) -> Self:
        return self

    def close(self) -> None:
        pass
