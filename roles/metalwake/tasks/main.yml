---
# Ansible runs a shared dependency once, under the first role's tags, whichever tags were asked for.
- name: Check everything before anything is written
  tags: [always]
  # The other roles ask for `run_once`, which is meant only for Ansible's own check of this role's variables.
  run_once: false
  block:
    - name: Check the settings and the cluster
      metalwake.k8s.preflight:
      run_once: true
      register: __metalwake_preflight

    - name: Find the machines to wake
      metalwake.k8s.hosts_where:
        conditions:
          wake:
            - metalwake_wake_sleepers is truthy(convert_bool=true)
            - inventory_hostname in __metalwake_preflight.asleep
      run_once: true
      register: __metalwake_todo

    - name: Wake the machines that sleep
      metalwake.k8s.wake:
        wait: ready
      when: inventory_hostname in __metalwake_todo.hosts.wake
      # If no host needs it, it is skipped once, and not once for each host.
      run_once: "{{ not __metalwake_todo.hosts.wake }}"

    - name: Read the hardware
      metalwake.k8s.hardware_facts:
      become: true
      ignore_unreachable: true
      when: >-
        inventory_hostname in __metalwake_preflight.to_visit
        or (inventory_hostname in __metalwake_todo.hosts.wake and not ansible_check_mode)
      register: __metalwake_gathered

    - name: Find the hosts that were not read
      metalwake.k8s.hosts_where:
        conditions:
          missed: [not metalwake_awake]
      run_once: true
      register: __metalwake_unread

    # Ansible would run this role again before every other role, for each host on which none of its tasks has run.
    - name: Go on without those hosts
      ansible.builtin.assert:
        that: true
        quiet: true
      when: inventory_hostname in __metalwake_unread.hosts.missed
      run_once: "{{ not __metalwake_unread.hosts.missed }}"

    - name: Match hosts to Nodes, then create the namespace
      metalwake.k8s.component:
        name: metalwake
      run_once: true
      when: __metalwake_uninstalling is undefined
      register: __metalwake_result

    - name: Match hosts to Nodes, and require that every machine can be cleaned
      metalwake.k8s.removal_check:
        leave_unreached: "{{ uninstall_leave_unreached | default(omit) }}"
      run_once: true
      when: __metalwake_uninstalling is defined
