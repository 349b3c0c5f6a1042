#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: component
short_description: Bring one of Metalwake's components in line with its role's variables
version_added: 0.1.0
description:
  - This is the roles' own task, and its interface may change. Call the role instead.
  - It plans the component from the role's variables and the machines' facts, applies the plan as M(metalwake.k8s.apply)
    does, and waits until it works. A component that is switched off is removed.
author: Metalwake contributors (@metalwake)
extends_documentation_fragment:
  - metalwake.k8s.attributes
  - metalwake.k8s.cluster
options:
  name:
    description: The role's name.
    type: str
    required: true
  state:
    description: V(absent) removes the component even if its C(enabled) variable is true.
    type: str
    choices: [present, absent]
    default: present
attributes:
  diff_mode:
    support: full
    details: What is created or deleted takes one line, unless the variable C(metalwake_full_diff) is true.
"""

EXAMPLES = r"""
- name: Install the descheduler
  metalwake.k8s.component:
    name: descheduler
  run_once: true
"""

RETURN = r"""
changes:
  description: What was changed, in the form that M(metalwake.k8s.apply) returns.
  returned: always
  type: list
  elements: dict
notes:
  description: What the component found, or left out and why.
  returned: always
  type: list
  elements: str
node_labels:
  description: The component's labels, by node.
  returned: always
  type: dict
resources:
  description: What each node must advertise for the component to count as working.
  returned: always
  type: dict
not_waited_for:
  description: The nodes on which the component is known not to work.
  returned: success
  type: list
  elements: str
warned:
  description: The warnings that were shown, for the summary of the run.
  returned: success
  type: list
  elements: str
"""
