#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: report
short_description: Write the fleet's state, its last seven days and its savings as one HTML file
version_added: 0.2.0
description:
  - Reads only the cluster, so it wakes no machine and keeps none awake. It runs on the controller.
  - The file needs no server and makes no request. It names machines, pods and whoever keeps a machine on.
  - Each run writes the file anew, and so reports a change.
author: Metalwake contributors (@metalwake)
extends_documentation_fragment:
  - metalwake.k8s.attributes
  - metalwake.k8s.cluster
options:
  path:
    description: The file to write on the controller. A relative path starts at the folder in which Ansible was run.
    type: path
    default: metalwake-report.html
  price:
    description: The price of one kWh. Without it, the report shows no money.
    type: float
  currency:
    description: The text to show beside amounts of money, such as V(EUR).
    type: str
    default: ""
"""

EXAMPLES = r"""
- name: Write this week's report
  metalwake.k8s.report:
    path: /srv/reports/fleet.html
    price: 0.30
    currency: EUR
  run_once: true
"""

RETURN = r"""
path:
  description: The file's absolute path.
  returned: success
  type: str
"""
