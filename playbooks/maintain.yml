---
# ansible-playbook metalwake.k8s.maintain -e target=gpu1,gpu2 [-e maintain_tasks=upgrade.yml] [-e maintain_serial=2]
# With no tasks, this is a rolling reboot.
- name: Check what was asked for
  ansible.builtin.import_playbook: _check.yml
  vars:
    __metalwake_playbook: maintain

# A playbook may import this one twice. If the second target has no hosts, the first import's hosts must not be reused.
- name: Reset the state of any earlier import
  hosts: localhost,all
  gather_facts: false
  tags: [always]
  tasks:
    - name: Forget any earlier order
      ansible.builtin.set_fact:
        __metalwake_plan: {}
      # An inventory's host 127.0.0.1 stands in for localhost, and has its facts under that name.
      delegate_to: "{{ hostvars.localhost.inventory_hostname }}"
      delegate_facts: true
      run_once: true # noqa: run-once[task]

- name: Choose the order of the machines
  hosts: "{{ target | default('!all', true) }}"
  gather_facts: false
  any_errors_fatal: true
  tasks:
    # An unknown module ends Ansible at once, and no rescue can catch that. So find it before the first drain.
    - name: Read the tasks without running them
      ansible.builtin.include_tasks:
        file: "{{ maintain_tasks | expanduser | realpath }}"
        apply:
          when: false
          tags: [never]
      when: maintain_tasks | default('', true) != ''
      tags: [always]

    - name: Find control-plane hosts, and maintenances that did not finish
      metalwake.k8s.maintenance_plan:
        serial: "{{ maintain_serial | default(omit) }}"
      run_once: true # noqa: run-once[task]
      register: __metalwake_planned
      tags: [always]

    - name: Keep the order where the next play can read it
      ansible.builtin.set_fact:
        __metalwake_plan: "{{ __metalwake_planned }}"
      delegate_to: "{{ hostvars.localhost.inventory_hostname }}"
      delegate_facts: true
      run_once: true # noqa: run-once[task]
      tags: [always]

# No choice of tags may run the user's tasks on a machine that is not drained, so each of ours is tagged `always`.
# On the play or the block, that tag would pass to the user's tasks, and run even those that are tagged `never`.
- name: Maintain the machines
  hosts: "{{ hostvars.localhost.__metalwake_plan.hosts | default('!all') }}"
  serial: "{{ hostvars.localhost.__metalwake_plan.serial | default(1) }}"
  gather_facts: false
  vars:
    __metalwake_playbook: maintain
    __metalwake_has_tasks: "{{ maintain_tasks | default('', true) != '' }}"
    __metalwake_reboot: "{{ maintain_reboot | default('if-needed' if __metalwake_has_tasks else 'always') }}"
    __metalwake_hands_back: "{{ maintain_hand_back | default(false) is truthy(convert_bool=true) }}"
  module_defaults:
    metalwake.k8s.maintenance:
      drain_timeout: "{{ maintain_drain_timeout | default(omit) }}"
      boot_timeout: "{{ maintain_boot_timeout | default(omit) }}"
      device_timeout: "{{ maintain_device_timeout | default(omit) }}"
      lock_time: "{{ maintain_lock_time | default(omit) }}"
      ignore_holds: "{{ maintain_ignore_holds | default(omit, true) }}"
      force: "{{ maintain_force | default(omit) }}"
      take_over: "{{ maintain_take_over | default(omit) }}"
  tasks:
    # any_errors_fatal would also abandon the machines that were drained together with the one that failed.
    - name: Stop after a failure
      ansible.builtin.meta: end_play
      when: >-
        ansible_play_hosts != ansible_play_hosts_all
        or ansible_play_hosts | map('extract', hostvars) | map(attribute='__metalwake_in_tasks', default=false) is any
      tags: [always]

    - name: "{{ 'Hand back' if __metalwake_hands_back else 'Wake and drain' }}"
      metalwake.k8s.maintenance:
        state: "{{ 'released' if __metalwake_hands_back else 'drained' }}"
      register: __metalwake_drained
      tags: [always]

    - name: Change the machine
      when:
        - __metalwake_has_tasks and not __metalwake_hands_back
        - not (ansible_check_mode and __metalwake_drained.woken)
      block:
        - name: Gather facts
          ansible.builtin.setup:
          tags: [always]

        - name: Note that the tasks have begun
          ansible.builtin.set_fact:
            __metalwake_in_tasks: true
          tags: [always]

        - name: Run the tasks
          ansible.builtin.include_tasks: "{{ maintain_tasks | expanduser | realpath }}"
          tags: [always]

        - name: Run their handlers
          ansible.builtin.meta: flush_handlers
          tags: [always]

        - name: Note that the tasks have ended
          ansible.builtin.set_fact:
            __metalwake_in_tasks: false
          tags: [always]
      rescue:
        # Only the task's name goes into the cluster. Its output may hold a secret.
        - name: Keep the machine out of service
          metalwake.k8s.maintenance:
            state: failed
            reason: "the task '{{ ansible_failed_task.name | default('', true) or ansible_failed_task.action }}' failed"
          tags: [always]

    - name: Reboot
      metalwake.k8s.maintenance:
        state: rebooted
        only_if_needed: "{{ __metalwake_reboot == 'if-needed' }}"
      when:
        - __metalwake_reboot != 'never' and not __metalwake_hands_back
        # A machine that was just woken, and on which no tasks ran, needs no second boot.
        - __metalwake_has_tasks or not __metalwake_drained.woken
      register: __metalwake_rebooted
      tags: [always]

    - name: Check the machine, and leave it as it was found
      metalwake.k8s.maintenance:
        state: restored
      when: not __metalwake_hands_back
      register: __metalwake_restored
      tags: [always]

    - name: Report
      ansible.builtin.debug:
        msg: >-
          {{ [__metalwake_drained, __metalwake_rebooted, __metalwake_restored]
             | map(attribute='msg', default='') | select | join(' ') }}
      tags: [always]

# If the user's tasks end the play or the host, Ansible reports success. But the machine is still drained and unchecked.
- name: Look for machines that were left part way
  hosts: "{{ hostvars.localhost.__metalwake_plan.hosts | default('!all') }}"
  gather_facts: false
  tags: [always]
  vars:
    __metalwake_playbook: maintain
  tasks:
    - name: Keep the machine out of service
      metalwake.k8s.maintenance:
        state: failed
        reason: "its tasks ended the play early. Use `when` in place of end_host, end_batch and end_play"
      when: __metalwake_in_tasks | default(false)
