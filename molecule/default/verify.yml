---
- name: The hardware is labelled, schedulable and watched
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Nodes have the labels of their hardware, and the BMC's display is no GPU
      ansible.builtin.command: kubectl get nodes --selector=metalwake.io/{{ item.key }} --output=jsonpath={..metadata.name}
      register: nodes
      changed_when: false
      failed_when: nodes.rc != 0 or nodes.stdout != item.value
      loop: "{{ expected | dict2items }}"
      vars:
        expected:
          tun=true: base1 gpu1 gpu2 intel1
          may-sleep=true: gpu1 gpu2 intel1
          nvidia-gpu=true: gpu1 gpu2
          nvidia-gpu-model=NVIDIA-A100-SXM4-80GB: gpu1 gpu2
          intel-gpu-count=1: intel1
          amd-gpu-count=1: intel1

    - name: Run pods that ask for devices
      metalwake.k8s.apply:
        name: verify
        definitions:
          - "{{ lookup('ansible.builtin.file', 'pods.yml') }}"
          - "{{ lookup('ansible.builtin.file', '../../lab/gpu-pod.yml') }}"

    - name: An unprivileged pod can open the TUN device
      ansible.builtin.command: kubectl exec wants-tun -- sh -c 'test -c /dev/net/tun && true <>/dev/net/tun'
      changed_when: false

    - name: Each GPU pod is on a machine with its GPU
      ansible.builtin.command: kubectl get pod {{ item.pod }} --output=jsonpath={.spec.nodeName}
      register: placed
      changed_when: false
      failed_when: placed.stdout not in item.machines
      loop:
        - {pod: wants-intel, machines: [intel1]}
        - {pod: wants-amd, machines: [intel1]}
        - {pod: wants-nvidia, machines: [gpu1, gpu2]}

    - name: Find the exporter's pod on gpu1
      ansible.builtin.command: >-
        kubectl --namespace=metalwake-system get pods --selector=app.kubernetes.io/name=metalwake-gpu-exporter
        --field-selector=spec.nodeName=gpu1 --output=jsonpath={.items[0].status.podIP}
      register: exporter
      changed_when: false

    - name: Warm gpu1's emulated GPU
      ansible.builtin.lineinfile:
        path: /run/nvml/scenario
        line: gpu0.temperature=63
      delegate_to: gpu1
      become: true

    - name: The exporter serves that reading
      ansible.builtin.uri:
        url: http://{{ exporter.stdout }}:8080/metrics
        return_content: true
      delegate_to: base1
      register: metrics
      until: metrics.content | default('') is search('nvidia_gpu_temperature_celsius{.*hostname="gpu1".*} 63')
      retries: 40
      delay: 1

    - name: The health daemon's verdict reaches the Nodes
      ansible.builtin.command: kubectl wait nodes gpu1 gpu2 intel1 --for=condition=GPUUnavailable=False --timeout=60s
      changed_when: false

    - name: Remove the pods
      metalwake.k8s.apply:
        name: verify
        state: absent
