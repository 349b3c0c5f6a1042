---
# ansible-playbook playbooks/maintain.yml -e target=all -e maintain_tasks=examples/maintenance/upgrade-packages.yml
# Kubernetes' own packages have an upgrade order of their own. Hold them first, with apt-mark or dnf's exclude.
- name: Require a system that these tasks know
  ansible.builtin.assert:
    that: ansible_facts['os_family'] in ['Debian', 'RedHat']
    fail_msg: These tasks upgrade Debian, Ubuntu and RHEL-like systems only.
    quiet: true

- name: Upgrade the packages of Debian or Ubuntu
  ansible.builtin.apt:
    update_cache: true
    upgrade: safe
    # A machine that has slept for long runs its own overdue upgrade right after the boot.
    lock_timeout: 900
  become: true
  when: ansible_facts['os_family'] == 'Debian'

- name: Upgrade the packages of a RHEL-like system
  become: true
  when: ansible_facts['os_family'] == 'RedHat'
  block:
    - name: Install needs-restarting, which tells whether to reboot
      ansible.builtin.dnf:
        name: dnf-plugins-core

    - name: Upgrade all packages
      ansible.builtin.dnf:
        name: "*"
        state: latest
        update_only: true
        update_cache: true
