# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The `apply` module, which runs on the controller."""

from __future__ import annotations

import re
import time
from pathlib import Path
from typing import Any, ClassVar

from ..module_utils.cluster.client import Object
from ..module_utils.cluster.definitions import read_definitions
from ..module_utils.cluster.object_set import ObjectSet
from ..module_utils.cluster.wait import wait_until_steady
from ..module_utils.documents import MAX_BYTES
from ..module_utils.errors import MetalwakeError
from ..plugin_utils import forms
from ..plugin_utils.action import ControllerAction


class ActionModule(ControllerAction):
    argument_spec: ClassVar[dict[str, dict[str, Any]]] = {
        "name": {"type": "str", "required": True},
        "namespace": {"type": "str", "default": "default"},
        "definitions": {"type": "raw", "aliases": ["objects"]},
        "src": {"type": "path"},
        "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
        "wait": {"type": "bool", "default": True},
        "wait_timeout": {"type": "int", "default": 300, "context": {"form": forms.SECONDS}},
    }
    mutually_exclusive = (("definitions", "src"),)

    def execute(self) -> dict[str, Any]:
        options = self.arguments
        definitions = [] if options["state"] == "absent" else self._definitions()
        members = ObjectSet(self.cluster, options["name"], options["namespace"], dry_run=self.check_mode)
        report = members.sync(definitions)
        self.record(report)
        if options["wait"] and not self.check_mode:
            deadline = time.monotonic() + options["wait_timeout"]
            self.wait_for(report, options["wait_timeout"])
            written = [change.after for change in report.changes if change.after]
            wait_until_steady(self.cluster, written, deadline - time.monotonic())
        return {}

    def _definitions(self) -> list[Object]:
        if src := self.arguments["src"]:
            return read_definitions(self._content(src), f"the file {src}")
        if self.arguments["definitions"] is None:
            raise MetalwakeError("Give the objects as definitions or src, or set state=absent to delete the set.")
        return read_definitions(self.arguments["definitions"])

    def _content(self, src: str) -> bytes:
        # Ansible's "file not found" error would quote the whole manifest, including any Secret in it.
        if re.search(r"\n|apiVersion\W*:", src):
            raise MetalwakeError("src holds a manifest, not the name of a file. Give the text as definitions.")
        path = self._find_needle("files", src)
        if not Path(path).is_file():
            raise MetalwakeError(f"{path} is not a file. Name one in src, or give several texts as definitions.")
        decrypted = self._loader.get_real_file(path)
        try:
            with Path(decrypted).open("rb") as file:
                return file.read(MAX_BYTES + 1)
        finally:
            self._loader.cleanup_tmp_file(decrypted)
