---
galaxy_info:
  author: Metalwake contributors
  description: Prepare the machines that may sleep to be switched off and on
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
  standalone: false
dependencies:
  - role: metalwake.k8s.metalwake
