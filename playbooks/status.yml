---
- name: Check what was asked for
  ansible.builtin.import_playbook: _check.yml
  vars:
    __metalwake_playbook: status

- name: Show how the machines are doing
  hosts: all
  gather_facts: false
  tasks:
    - name: Read the cluster
      metalwake.k8s.status_info:
        show: true
      run_once: true # noqa: run-once[task]
      register: __status

    - name: Hand the same data to AWX
      ansible.builtin.set_stats:
        data:
          metalwake_status:
            machines: "{{ __status.machines }}"
            groups: "{{ __status.groups }}"
            pending: "{{ __status.pending }}"
            problems: "{{ __status.problems }}"
            faults: "{{ __status.faults }}"
            repairs: "{{ __status.repairs }}"
            reservations: "{{ __status.reservations }}"
            saved: "{{ __status.saved }}"
        aggregate: false
      run_once: true # noqa: run-once[task]
