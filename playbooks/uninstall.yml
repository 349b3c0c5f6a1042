---
- name: Check what was asked for
  ansible.builtin.import_playbook: _check.yml
  vars:
    __metalwake_playbook: uninstall

- name: Wake the machines that sleep, then remove all of Metalwake
  hosts: all
  gather_facts: false
  vars:
    __metalwake_uninstalling: true
  pre_tasks:
    - name: Switch every component off
      ansible.builtin.set_fact:
        metalwake_wake_sleepers: true
        autoscaler_enabled: false
        power_enabled: false
        gpu_health_enabled: false
        gpu_exporter_enabled: false
        descheduler_enabled: false
        amd_gpu_plugin_enabled: false
        nvidia_gpu_plugin_enabled: false
        intel_gpu_plugin_enabled: false
        tun_plugin_enabled: false
        discovery_enabled: false
  roles:
    - metalwake.k8s.autoscaler
    - metalwake.k8s.power
    - metalwake.k8s.gpu_health
    - metalwake.k8s.gpu_exporter
    - metalwake.k8s.descheduler
    - metalwake.k8s.amd_gpu_plugin
    - metalwake.k8s.nvidia_gpu_plugin
    - metalwake.k8s.intel_gpu_plugin
    - metalwake.k8s.tun_plugin
    - metalwake.k8s.discovery
  tasks:
    - name: Remove the namespace
      metalwake.k8s.component:
        name: metalwake
        state: absent
      run_once: true # noqa: run-once[task]

    - name: Remove the folders that our pods shared on the hosts
      ansible.builtin.file:
        path: /run/metalwake
        state: absent
      become: true
      ignore_unreachable: true
      when: metalwake_awake
