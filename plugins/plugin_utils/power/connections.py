"""Ansible connections that a task was not given: to a peer, and as root.

Ansible has no public call for either, so both follow what its task executor does, with the plugins' public options.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from ansible import constants, context
from ansible.errors import AnsibleError
from ansible.playbook.play_context import PlayContext
from ansible.plugins.loader import become_loader, connection_loader

from ...module_utils.errors import MetalwakeError


def _configure(plugin: Any, kind: str, variable: Callable[..., Any], keywords: dict[str, Any]) -> None:
    names = constants.config.get_plugin_vars(kind, plugin._load_name)
    plugin.set_options(
        task_keys=keywords, var_options={name: value for name in names if (value := variable(name)) is not None}
    )


def become_root(connection: Any, task: Any, play_context: Any, variable: Callable[..., Any]) -> None:
    """What `-b` would have done, with the user's method and password."""
    method = variable("ansible_become_method") or task.become_method
    plugin = become_loader.get(method)
    if plugin is None:
        raise MetalwakeError(f"There is no become method {method}: correct ansible_become_method.")
    password = {"become_pass": play_context.become_pass} if play_context.become_pass else {}
    _configure(plugin, "become", variable, {**task.dump_attrs(), **password})
    plugin.set_option("become_user", "root")
    connection.set_become_plugin(plugin)


def run_python(host: str, variable: Callable[..., Any], task: Any, play_context: Any, program: str) -> str:
    """Run a program on another host of the inventory. It travels on standard input, so no process list shows it."""
    peer_context = PlayContext()
    peer_context.remote_addr = variable("ansible_host", host)
    peer_context.remote_user = variable("ansible_user", task.remote_user)
    name = variable("ansible_connection") or context.CLIARGS.get("connection") or "ssh"
    connection = connection_loader.get(name, peer_context, task_uuid=task._uuid, ansible_playbook_pid=str(os.getppid()))
    if connection is None:
        raise MetalwakeError(f"there is no connection plugin {name}")
    keywords = {"remote_user": task.remote_user, "timeout": play_context.timeout, "password": play_context.password}
    _configure(connection, "connection", variable, {key: value for key, value in keywords.items() if value})
    python = variable("ansible_python_interpreter", "auto")
    command = f"{'python3' if python.startswith('auto') else python} -"
    try:
        status, output, complaint = connection.exec_command(command, in_data=program.encode(), sudoable=False)
    except AnsibleError as error:
        raise MetalwakeError(str(error)) from error
    finally:
        connection.close()
    if status:
        raise MetalwakeError(complaint.decode(errors="replace").strip().rpartition("\n")[2] or f"status {status}")
    return str(output.decode(errors="replace"))
