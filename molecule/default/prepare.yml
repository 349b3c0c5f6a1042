---
- name: Runs that must stop, or only look, before anything is installed
  hosts: localhost
  gather_facts: false
  vars:
    site: ansible-playbook {{ playbook_dir | quote }}/../../site.yml
    said: "{{ run.stdout ~ run.stderr }}"
  tasks:
    - name: With no inventory, the run says so
      ansible.builtin.command: "{{ site }} --inventory ,"
      register: run
      changed_when: false
      failed_when: run.rc == 0 or 'No inventory' not in said

    - name: With no cluster, the run says so before it visits a host
      ansible.builtin.command: "{{ site }}"
      environment:
        KUBECONFIG: /nowhere
      register: run
      changed_when: false
      failed_when: run.rc == 0 or 'no kubeconfig at /nowhere' not in said or 'Read the hardware' in said

    - name: A host that is not the Node of its name stops the run
      ansible.builtin.command: "{{ site }} --inventory gpu1, -e ansible_host={{ hostvars.gpu2.ansible_host }} -e metalwake_node_name=gpu1"
      register: run
      changed_when: false
      failed_when: run.rc == 0 or 'Nothing was changed' not in said

    - name: Check mode works on the empty cluster
      ansible.builtin.command: "{{ site }} --check --diff"
      register: run
      changed_when: false
      failed_when: "run.rc != 0 or 'DaemonSet metalwake-system/metalwake-nvidia-gpu-plugin' not in said or 'PRIVATE KEY' in said"

    - name: None of these runs wrote anything
      ansible.builtin.command: kubectl get namespaces,nodes --output=json
      register: objects
      changed_when: false
      failed_when: objects.rc != 0 or 'metalwake.io/' in objects.stdout
