---
# ansible-playbook metalwake.k8s.downloads -e kubernetes_version=1.34
- name: List what an air-gapped site must mirror
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Show the images and wheels
      ansible.builtin.debug:
        msg: "{{ kubernetes_version | default(undef('Give -e kubernetes_version=1.34')) | metalwake.k8s.downloads }}"
