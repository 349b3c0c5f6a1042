"""The base of our action plugins: checked arguments, one cluster connection, and errors as task failures."""

from __future__ import annotations

import math
import shlex
import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import Any, ClassVar

from ansible import constants
from ansible.errors import AnsibleError, AnsibleUndefinedVariable, AnsibleValueOmittedError
from ansible.inventory.manager import InventoryManager
from ansible.plugins.action import ActionBase

from ..module_utils.cluster.client import Cluster
from ..module_utils.cluster.credentials import connect
from ..module_utils.cluster.diff import Change
from ..module_utils.cluster.object_set import SyncReport
from ..module_utils.cluster.wait import Resources, wait_until_gone, wait_until_ready
from ..module_utils.errors import MetalwakeError
from .forms import FILE_PATH
from .paths import COLLECTION_ROOT
from .spelling import Lines, as_typed
from .validation import Spec, holds_secret, validated

# Ansible loads action plugins before it forks a worker for each task, so this import is paid once a run.
with suppress(ImportError):
    import urllib3  # noqa: F401

CLUSTER_ARGUMENTS: dict[str, dict[str, Any]] = {
    "kubeconfig": {"type": "path", "context": {"form": FILE_PATH, "secret": True}},
    "context": {"type": "str"},
}
_CLUSTER_VARIABLES = {f"metalwake_{name}": {**spec, "type": "str"} for name, spec in CLUSTER_ARGUMENTS.items()}


class UndefinedInSecret(MetalwakeError):
    """Raised in place of Ansible's own error, which would show the lines around the secret."""


class ControllerAction(ActionBase):
    """A subclass sets `argument_spec` and implements `execute`."""

    argument_spec: ClassVar[dict[str, dict[str, Any]]] = {}
    mutually_exclusive: ClassVar[Sequence[Sequence[str]]] = ()
    retry_seconds: ClassVar[float] = math.inf
    _requires_connection = False

    arguments: dict[str, Any]
    task_vars: dict[str, Any]
    result: dict[str, Any]
    """What has happened so far. It is reported even if `execute` then fails."""
    warned: list[str]

    def execute(self) -> dict[str, Any]:
        raise NotImplementedError

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        self.task_vars, self.result, self.warned = task_vars or {}, {"changed": False}, []
        try:
            spec = {**CLUSTER_ARGUMENTS, **self.argument_spec}
            given = {
                name: as_typed(value, spec[name], self._lines) if name in spec else value
                for name, value in self._task.args.items()
            }
            self.arguments = validated(spec, given, mutually_exclusive=self.mutually_exclusive)
            returned = self.execute()
            return {**self.result, **returned}
        except MetalwakeError as error:
            return {**self.result, "failed": True, "msg": str(error)}
        except ModuleNotFoundError as error:
            install = [sys.executable, "-m", "pip", "install", "-r", str(COLLECTION_ROOT / "meta/requirements.txt")]
            return {"failed": True, "msg": f"The controller lacks the library {error.name}. Run: {shlex.join(install)}"}
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)

    @property
    def check_mode(self) -> bool:
        return bool(self._task.check_mode)

    def warn(self, *messages: str) -> None:
        for message in messages:
            self._display.warning(message)
        self.warned += messages

    def record(self, report: SyncReport) -> None:
        self.warn(*report.warnings)
        self.result["changed"] |= bool(report.changes)
        changes = self.result.setdefault("changes", [])
        changes += ({"object": change.subject, "action": change.action} for change in report.changes)
        if self._task.diff:
            self.result.setdefault("diff", []).extend(self.diff_of(report.changes))

    def diff_of(self, changes: Sequence[Change]) -> list[dict[str, str]]:
        return [change.diff() for change in changes]

    def wait_for(
        self,
        report: SyncReport,
        timeout: float,
        resources: Resources | None = None,
        not_waited_for: Collection[str] = (),
    ) -> None:
        if self.check_mode:
            return
        wait_until_ready(self.cluster, report.objects, timeout, resources, not_waited_for)
        for change in report.changes:
            if change.before and not change.after and change.before["kind"] == "Namespace":
                wait_until_gone(self.cluster, change.before["metadata"]["name"], timeout)

    def variable(self, name: str, default: Any = None) -> Any:
        """A variable as this task's host sees it."""
        return (
            self.read(name, lambda: self._templar.template(self.task_vars[name])) if name in self.task_vars else default
        )

    @property
    def ansible_inventory(self) -> InventoryManager:
        """The inventory. Ansible gives an action plugin no public way to get it."""
        inventory: InventoryManager = self._task.get_variable_manager()._inventory
        return inventory

    def task_variables_of(self, host: str) -> dict[str, Any]:
        """The untemplated variables, as this task would have them on that host.

        Unlike `hostvars`, they include the play's.
        """
        manager, play = self._task.get_variable_manager(), self._task.get_play()
        return dict(manager.get_vars(play, self.ansible_inventory.get_host(host), self._task))

    def spec_of(self, variable: str) -> Spec:
        return _CLUSTER_VARIABLES.get(variable, {"type": "raw"})

    def read(self, name: str, fetch: Callable[[], Any], owner: str = "") -> Any:
        """A variable as it was typed. Ansible's error about a template would show the lines around it."""
        spec = self.spec_of(name)
        try:
            return as_typed(fetch(), spec, self._lines)
        except AnsibleValueOmittedError:
            return None
        except AnsibleError as error:
            if not holds_secret(spec):
                raise
            is_undefined = isinstance(error, AnsibleUndefinedVariable)
        cause = "uses a variable that is not defined" if is_undefined else "holds a template or vault value that fails"
        raise (UndefinedInSecret if is_undefined else MetalwakeError)(
            f"{name}{owner and f' of {owner}'} {cause}. It is not shown, since it may hold a secret. "
            "Check that its vault file is loaded, and mark a password that has {{, {% or {# in it as !unsafe."
        )

    @cached_property
    def _lines(self) -> Lines:
        @cache
        def lines(path: str) -> list[str]:
            try:
                # Through Ansible's loader, which opens a vault.
                return str(self._loader.get_text_file_contents(path)).removeprefix("\ufeff").splitlines()
            except (AnsibleError, OSError):
                return []

        return lines

    @cached_property
    def cluster(self) -> Cluster:
        variables = validated(_CLUSTER_VARIABLES, {name: self.variable(name) for name in _CLUSTER_VARIABLES})
        return connect(
            self.arguments["kubeconfig"] or variables["metalwake_kubeconfig"],
            self.arguments["context"] or variables["metalwake_context"],
            # Ansible removes this folder even if the worker is killed.
            scratch=constants.DEFAULT_LOCAL_TMP,  # type: ignore[attr-defined]
            retry_seconds=self.retry_seconds,
        )
