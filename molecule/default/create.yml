---
- name: Require the lab
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Stop unless this runs inside the lab's network, where no real machine can be reached
      ansible.builtin.command: "{{ ansible_playbook_python | quote }} -m lab inside"
      args:
        chdir: "{{ playbook_dir }}/../.."
      changed_when: false
