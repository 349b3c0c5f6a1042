# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The `hosts_where` module, which runs on the controller."""

from __future__ import annotations

from functools import cache
from typing import Any, ClassVar

from ..plugin_utils.action import ControllerAction


class ActionModule(ControllerAction):
    argument_spec: ClassVar[dict[str, dict[str, Any]]] = {"conditions": {"type": "dict", "required": True}}

    def execute(self) -> dict[str, Any]:
        # Read the raw task args, not `arguments`: Ansible evaluates only text that is still marked as coming from a
        # playbook.
        conditions = {str(name): list(all_of) for name, all_of in self._task.args["conditions"].items()}
        found: dict[str, list[str]] = {name: [] for name in conditions}
        for host in self.task_vars["ansible_play_batch"]:
            templar = self._templar.copy_with_new_env(available_variables=self.task_variables_of(host))
            holds = cache(templar.evaluate_conditional)
            for name, all_of in conditions.items():
                if all(map(holds, all_of)):
                    found[name].append(host)
        return {"hosts": found}
