---
# Ansible skips a play that has no hosts, and reports success. With both of these, a host is left for the check when
# there is no inventory, and also under --limit.
- name: Check what was asked for
  hosts: localhost,all
  gather_facts: false
  any_errors_fatal: true
  tags: [always]
  tasks:
    - name: Check the inventory and the command line
      metalwake.k8s.input_check:
        playbook: "{{ __metalwake_playbook }}"
      run_once: true # noqa: run-once[task]
      register: __metalwake_checked
