#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: input_check
short_description: Check the inventory and the command line of one of Metalwake's playbooks
version_added: 0.1.0
description:
  - This is the first task of the playbooks, and its interface may change.
  - It fails on a missing inventory, an unknown host in C(target), or a mistyped variable of the playbook.
author: Metalwake contributors (@metalwake)
extends_documentation_fragment:
  - metalwake.k8s.attributes.read_only
  - metalwake.k8s.cluster
options:
  playbook:
    description: The playbook that is about to run.
    type: str
    required: true
    choices: [site, status, uninstall, wake, shutdown, cycle, maintain]
"""

EXAMPLES = r"""
- name: Check the inventory and the command line
  metalwake.k8s.input_check:
    playbook: wake
  run_once: true
"""

RETURN = r"""
has_target:
  description: Whether C(-e) or an importing playbook gave C(target). A variable of the inventory does not count.
  returned: success
  type: bool
warned:
  description: The warnings that were shown, for the summary of the run.
  returned: success
  type: list
  elements: str
"""
