# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The `apply` module, which runs on the controller."""

from __future__ import annotations

from typing import Any, ClassVar

from ..module_utils.cluster.definitions import read_definitions
from ..module_utils.cluster.object_set import ObjectSet
from ..module_utils.errors import MetalwakeError
from ..plugin_utils.action import ControllerAction


class ActionModule(ControllerAction):
    argument_spec: ClassVar[dict[str, dict[str, Any]]] = {
        "name": {"type": "str", "required": True},
        "namespace": {"type": "str", "default": "default"},
        "definitions": {"type": "raw", "aliases": ["objects"]},
        "src": {"type": "path"},
        "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
        "wait": {"type": "bool", "default": True},
        "wait_timeout": {"type": "int", "default": 300},
    }
    mutually_exclusive = (("definitions", "src"),)

    def execute(self) -> dict[str, Any]:
        options = self.arguments
        definitions = [] if options["state"] == "absent" else read_definitions(self._source())
        members = ObjectSet(self.cluster, options["name"], options["namespace"], dry_run=self.check_mode)
        report = members.sync(definitions)
        self.record(report)
        if options["wait"]:
            self.wait_for(report, options["wait_timeout"])
        return {}

    def _source(self) -> object:
        if self.arguments["src"]:
            return self._loader.get_text_file_contents(self._find_needle("files", self.arguments["src"]))
        if self.arguments["definitions"] is None:
            raise MetalwakeError("Give the objects as definitions or src, or set state=absent to delete the set.")
        return self.arguments["definitions"]
