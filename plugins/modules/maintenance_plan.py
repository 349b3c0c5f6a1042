#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: maintenance_plan
short_description: Put the play's hosts in the order in which they are maintained
version_added: 0.2.0
description:
  - This is the C(maintain) playbook's own task, and its interface may change.
  - Machines whose maintenance did not finish come first, then control-plane hosts, each alone, then the others.
author: Metalwake contributors (@metalwake)
extends_documentation_fragment:
  - metalwake.k8s.attributes.read_only
  - metalwake.k8s.cluster
options:
  serial:
    description: How many machines may be maintained at a time.
    type: int
    default: 1
"""

EXAMPLES = r"""
- name: Choose the order
  metalwake.k8s.maintenance_plan:
    serial: 2
  run_once: true
"""

RETURN = r"""
hosts:
  description: The hosts, in order.
  returned: success
  type: list
  elements: str
serial:
  description: The size of each batch.
  returned: success
  type: list
  elements: int
"""
