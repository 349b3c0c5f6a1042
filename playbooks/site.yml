---
- name: Check what was asked for
  ansible.builtin.import_playbook: _check.yml
  vars:
    __metalwake_playbook: site

- name: Make the machines' hardware schedulable, watch it, and let idle machines sleep
  hosts: all
  gather_facts: false
  roles:
    # Each role depends on the role metalwake, which runs once, before the first of them.
    - role: metalwake.k8s.discovery
      # The others select nodes by its labels, so it runs under any tag.
      tags: [discovery, always]
    - role: metalwake.k8s.tun_plugin
      tags: [tun_plugin]
    - role: metalwake.k8s.intel_gpu_plugin
      tags: [intel_gpu_plugin]
    - role: metalwake.k8s.nvidia_gpu_plugin
      tags: [nvidia_gpu_plugin]
    - role: metalwake.k8s.amd_gpu_plugin
      tags: [amd_gpu_plugin]
    - role: metalwake.k8s.descheduler
      tags: [descheduler]
    - role: metalwake.k8s.gpu_exporter
      tags: [gpu_exporter]
    - role: metalwake.k8s.gpu_health
      tags: [gpu_health]
    - role: metalwake.k8s.power
      tags: [power]
    - role: metalwake.k8s.autoscaler
      tags: [autoscaler]
