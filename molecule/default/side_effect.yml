---
- name: Put a little work on gpu1
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Start it
      metalwake.k8s.apply:
        name: idle-work
        src: idle-work.yml

    - name: It is on gpu1
      ansible.builtin.command: kubectl get pods --selector=app=idle-work --output=jsonpath={..spec.nodeName}
      register: placed
      changed_when: false
      failed_when: placed.stdout != 'gpu1'

- name: Idle machines sleep, and a pod wakes one
  hosts: localhost
  gather_facts: false
  vars:
    checkout: "{{ playbook_dir }}/../.."
    powered_on: "{{ power.stdout | regex_findall('^(\\w+) +\\S+ +on ', multiline=True) }}"
    boots: "{{ power.stdout | regex_findall('(\\d+) +\\d+$', multiline=True) | map('int') | sum }}"
  module_defaults:
    ansible.builtin.command:
      chdir: "{{ checkout }}"
  tasks:
    - name: Shorten the autoscaler's patience
      ansible.builtin.command: ansible-playbook site.yml --tags autoscaler -e @lab/impatient.yml
      changed_when: true

    - name: Every machine that may sleep powers off
      ansible.builtin.command: python -m lab status
      register: power
      changed_when: false
      until: powered_on == ['base1']
      retries: 120
      delay: 1

    - name: Note how often the machines have booted
      ansible.builtin.set_fact:
        boots_before: "{{ boots }}"

    - name: The work was drained to the machine that stays on
      ansible.builtin.command: kubectl get pods --selector=app=idle-work --output=jsonpath={..spec.nodeName}
      register: placed
      changed_when: false
      failed_when: placed.stdout != 'base1'

    - name: Run a pod that needs an NVIDIA GPU
      metalwake.k8s.apply:
        name: idle-work
        src: "{{ checkout }}/lab/gpu-pod.yml"

    - name: See where it runs
      ansible.builtin.command: kubectl get pod wants-nvidia --output=jsonpath='{.status.phase} {.spec.nodeName}'
      register: placed
      changed_when: false
      failed_when: placed.stdout not in ['Running gpu1', 'Running gpu2']

    - name: Exactly that machine was woken
      ansible.builtin.command: python -m lab status
      register: power
      changed_when: false
      failed_when: powered_on != ['base1', placed.stdout.split()[1]] or boots != boots_before + 1

    - name: Go back to the default patience, for a last run while machines sleep
      ansible.builtin.command: ansible-playbook site.yml --tags autoscaler
      changed_when: true

    - name: Remove the pod
      metalwake.k8s.apply:
        name: idle-work
        state: absent
