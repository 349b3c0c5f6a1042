---
- name: Prepare the hosts that are awake
  when: metalwake_awake
  become: true
  ignore_unreachable: true
  vars:
    __tun_plugin_device: "{{ __metalwake_gathered.ansible_facts.metalwake_hardware.tun }}"
    __tun_plugin_file: /etc/modules-load.d/metalwake-tun.conf
    # Or Ansible makes a folder in the home of root, and warns of it.
    ansible_remote_tmp: /tmp
  block:
    - name: Provide the device
      when:
        - tun_plugin_enabled is truthy(convert_bool=true)
        - __tun_plugin_device.usable
      block:
        - name: Load the tun module
          ansible.builtin.command: modprobe tun
          changed_when: true
          when: not __tun_plugin_device.loaded

        - name: Load it at each boot
          ansible.builtin.lineinfile:
            path: "{{ __tun_plugin_file }}"
            line: tun
            create: true
            mode: "0644"

    - name: Stop loading it at boot
      ansible.builtin.file:
        path: "{{ __tun_plugin_file }}"
        state: absent
      when: tun_plugin_enabled is falsy(convert_bool=true)

- name: Run the TUN plugin
  metalwake.k8s.component:
    name: tun_plugin
  run_once: true
  register: __tun_plugin_result
