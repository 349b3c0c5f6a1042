#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: hosts_where
short_description: List the play's hosts for which conditions hold
version_added: 0.2.0
description:
  - This is the roles' own task, and its interface may change.
  - Ansible starts a process for each host just to find that a task's C(when) is false. This module evaluates the
    conditions of several tasks for all hosts in one process. A task that no host needs can then be skipped once, as the
    example shows.
  - Do not use C(register) on such a task. Ansible would store one host's skipped result for all hosts.
author: Metalwake contributors (@metalwake)
extends_documentation_fragment:
  - metalwake.k8s.attributes.read_only
  - metalwake.k8s.cluster
options:
  conditions:
    description: Lists of conditions as C(when) takes them, each under a name of your choice.
    type: dict
    required: true
"""

EXAMPLES = r"""
- name: Find the hosts that need the tun module
  metalwake.k8s.hosts_where:
    conditions:
      load: [not metalwake_hardware.tun.loaded]
  run_once: true
  register: todo

- name: Load the tun module
  ansible.builtin.command: modprobe tun
  when: inventory_hostname in todo.hosts.load
  run_once: "{{ not todo.hosts.load }}"
"""

RETURN = r"""
hosts:
  description: Under each name of O(conditions), the hosts for which the whole list holds.
  returned: success
  type: dict
"""
