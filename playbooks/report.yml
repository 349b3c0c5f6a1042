---
- name: Check what was asked for
  ansible.builtin.import_playbook: _check.yml
  vars:
    __metalwake_playbook: report

- name: Write the fleet's report
  hosts: all
  gather_facts: false
  tasks:
    - name: Read the cluster and write the file
      metalwake.k8s.report:
        path: "{{ report_path | default(omit, true) }}"
        price: "{{ report_price if report_price is defined and report_price != '' else omit }}"
        currency: "{{ report_currency | default(omit, true) }}"
      run_once: true # noqa: run-once[task]
      register: __report

    - name: Say where it is
      ansible.builtin.debug:
        msg: "{{ 'It would be written to' if ansible_check_mode else 'Open' }} {{ __report.path }}"
      run_once: true # noqa: run-once[task]
