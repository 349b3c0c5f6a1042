---
- name: Run Metalwake
  ansible.builtin.import_playbook: metalwake.k8s.site
