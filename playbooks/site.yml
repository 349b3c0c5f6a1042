---
- name: Check what was asked for
  ansible.builtin.import_playbook: _check.yml
  vars:
    __metalwake_playbook: site

- name: Make the machines' hardware schedulable, watch it, and let idle machines sleep
  hosts: all
  gather_facts: false
  vars:
    __metalwake_ends_with_summary: true
  tasks:
    # Each role depends on the role metalwake, which runs once, before the first of them. It checks the variables
    # of every role and host in one task, so Ansible need not check them again in a task for each role and host.
    - name: Label Nodes by their hardware, and remember it
      ansible.builtin.import_role: {name: metalwake.k8s.discovery, rolespec_validate: false}
      # The others select nodes by its labels, so it runs under any tag.
      tags: [discovery, always]

    - name: Give unprivileged pods the TUN device
      ansible.builtin.import_role: {name: metalwake.k8s.tun_plugin, rolespec_validate: false}
      tags: [tun_plugin]

    - name: Make Intel GPUs schedulable
      ansible.builtin.import_role: {name: metalwake.k8s.intel_gpu_plugin, rolespec_validate: false}
      tags: [intel_gpu_plugin]

    - name: Make NVIDIA GPUs schedulable
      ansible.builtin.import_role: {name: metalwake.k8s.nvidia_gpu_plugin, rolespec_validate: false}
      tags: [nvidia_gpu_plugin]

    - name: Make AMD GPUs schedulable
      ansible.builtin.import_role: {name: metalwake.k8s.amd_gpu_plugin, rolespec_validate: false}
      tags: [amd_gpu_plugin]

    - name: Evict pods that are in the wrong place
      ansible.builtin.import_role: {name: metalwake.k8s.descheduler, rolespec_validate: false}
      tags: [descheduler]

    - name: Serve NVIDIA GPU metrics to Prometheus
      ansible.builtin.import_role: {name: metalwake.k8s.gpu_exporter, rolespec_validate: false}
      tags: [gpu_exporter]

    - name: Report GPU faults as Node conditions, and remember them
      ansible.builtin.import_role: {name: metalwake.k8s.gpu_health, rolespec_validate: false}
      tags: [gpu_health]

    - name: Prepare the machines that may sleep or be repaired to be switched off and on
      ansible.builtin.import_role: {name: metalwake.k8s.power, rolespec_validate: false}
      tags: [power]

    - name: Let idle machines sleep until a pod needs them, and repair those that fail
      ansible.builtin.import_role: {name: metalwake.k8s.autoscaler, rolespec_validate: false}
      tags: [autoscaler]

    - name: Sum up the run
      metalwake.k8s.run_summary:
      run_once: true # noqa: run-once[task]
      tags: [always]
