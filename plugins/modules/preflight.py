#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: preflight
short_description: Check the variables and the cluster before Metalwake's roles write anything
version_added: 0.1.0
description:
  - This is the first task of the role C(metalwake), and its interface may change.
  - It fails on a mistyped variable, a missing group, or a cluster that does not answer, and tells which hosts sleep.
author: Metalwake contributors (@metalwake)
extends_documentation_fragment:
  - metalwake.k8s.attributes.read_only
  - metalwake.k8s.cluster
"""

EXAMPLES = r"""
- name: Check the settings and the cluster
  metalwake.k8s.preflight:
  run_once: true
"""

RETURN = r"""
to_visit:
  description: The inventory's nodes that are worth an SSH connection.
  returned: success
  type: list
  elements: str
asleep:
  description: The hosts that the autoscaler has put to sleep.
  returned: success
  type: list
  elements: str
warned:
  description: The warnings that were shown, for the summary of the run.
  returned: success
  type: list
  elements: str
"""
