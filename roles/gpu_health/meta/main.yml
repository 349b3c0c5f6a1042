---
galaxy_info:
  author: Metalwake contributors
  description: Report GPU faults as Node conditions
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
  standalone: false
dependencies:
  - role: metalwake.k8s.metalwake
