---
# Ansible runs a shared dependency once, under the first role's tags, whichever tags were asked for.
- name: Check everything before anything is written
  tags: [always]
  block:
    - name: Check the settings and the cluster
      metalwake.k8s.preflight:
      run_once: true
      register: __metalwake_preflight

    - name: Wake the machines that sleep
      metalwake.k8s.wake:
        wait: ready
      when: metalwake_wake_sleepers is truthy(convert_bool=true) and inventory_hostname in __metalwake_preflight.asleep
      register: __metalwake_woken

    - name: Read the hardware
      metalwake.k8s.hardware_facts:
      become: true
      ignore_unreachable: true
      when: >-
        inventory_hostname in __metalwake_preflight.to_visit
        or (__metalwake_woken is not skipped and not ansible_check_mode)
      register: __metalwake_gathered

    - name: Match hosts to Nodes, then create the namespace
      metalwake.k8s.component:
        name: metalwake
      run_once: true
      when: __metalwake_uninstalling is undefined

    - name: Match hosts to Nodes, and require that every machine can be cleaned
      metalwake.k8s.removal_check:
        leave_unreached: "{{ uninstall_leave_unreached | default(omit) }}"
      run_once: true
      when: __metalwake_uninstalling is defined
