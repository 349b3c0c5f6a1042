#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: removal_check
short_description: Check that Metalwake can be removed whole
version_added: 0.1.0
description:
  - This is the C(uninstall) playbook's own task, and its interface may change.
  - It fails unless the cluster is the inventory's, every component is switched off and every machine was reached.
author: Metalwake contributors (@metalwake)
extends_documentation_fragment:
  - metalwake.k8s.attributes.read_only
  - metalwake.k8s.cluster
options:
  leave_unreached:
    description: Go on even if some machines were not reached. Metalwake's files then remain on them.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Require that every machine can be cleaned
  metalwake.k8s.removal_check:
  run_once: true
"""
