---
galaxy_info:
  author: Metalwake contributors
  description: Check the inventory and the cluster, and hold the shared settings
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
  standalone: false
