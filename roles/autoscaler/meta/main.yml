---
galaxy_info:
  author: Metalwake contributors
  description: Let idle machines sleep until a pod needs them
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
  standalone: false
dependencies:
  - role: metalwake.k8s.metalwake
