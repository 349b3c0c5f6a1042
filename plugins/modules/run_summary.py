#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: run_summary
short_description: Print what Metalwake's roles found, changed and left waiting
version_added: 0.2.0
description:
  - This is the last task of the playbook C(site), and its interface may change.
  - It reads the results of the roles' tasks, and does not ask the cluster.
author: Metalwake contributors (@metalwake)
extends_documentation_fragment:
  - metalwake.k8s.attributes.read_only
  - metalwake.k8s.cluster
"""

EXAMPLES = r"""
- name: Sum up the run
  metalwake.k8s.run_summary:
  run_once: true
"""

RETURN = r"""
summary:
  description: The text that was printed.
  returned: success
  type: str
"""
