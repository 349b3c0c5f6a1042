#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: power_enrolments
short_description: Choose the hosts that get the power-off key (for the power role)
description:
  - Makes the power-off key if the cluster has none, and says for each host of the play what
    M(metalwake.k8s.power_guard) is to install. Not meant for use outside the role.
  - Asks each of those hosts' BMCs what it can do, and switches nothing.
version_added: 0.1.0
author: Metalwake contributors (@metalwake)
extends_documentation_fragment:
  - metalwake.k8s.attributes
  - metalwake.k8s.cluster
"""

EXAMPLES = r"""
- name: Choose the hosts
  metalwake.k8s.power_enrolments:
  run_once: true
  register: chosen
"""

RETURN = r"""
enrolments:
  description: By host, the value for O(metalwake.k8s.power_guard#module:enrolment). It holds no secret.
  returned: success
  type: dict
bmcs:
  description: By host, what the cluster must remember of its BMC, if anything.
  returned: success
  type: dict
warned:
  description: The warnings that were shown, for the summary of the run.
  returned: success
  type: list
  elements: str
"""
