---
- name: Find the hosts that need a change
  metalwake.k8s.hosts_where:
    conditions:
      load:
        - metalwake_awake
        - not __metalwake_gathered.ansible_facts.metalwake_hardware.tun.loaded
        - tun_plugin_enabled is truthy(convert_bool=true)
        - __metalwake_gathered.ansible_facts.metalwake_hardware.tun.usable
      load_at_boot:
        - metalwake_awake
        - not __metalwake_gathered.tun_loads_at_boot
        - tun_plugin_enabled is truthy(convert_bool=true)
        - __metalwake_gathered.ansible_facts.metalwake_hardware.tun.usable
      stop_loading:
        - metalwake_awake
        - tun_plugin_enabled is falsy(convert_bool=true)
  run_once: true
  register: __tun_plugin_todo

# With these `run_once`, a task that no host needs is skipped once, and not once for each host.
- name: Prepare the hosts
  become: true
  ignore_unreachable: true
  vars:
    __tun_plugin_file: /etc/modules-load.d/metalwake-tun.conf
    # Or Ansible makes a folder in the home of root, and warns of it.
    ansible_remote_tmp: /tmp
  block:
    - name: Load the tun module
      ansible.builtin.command: modprobe tun
      changed_when: true
      when: inventory_hostname in __tun_plugin_todo.hosts.load
      run_once: "{{ not __tun_plugin_todo.hosts.load }}"

    - name: Load it at each boot
      ansible.builtin.lineinfile:
        path: "{{ __tun_plugin_file }}"
        line: tun
        create: true
        mode: "0644"
      when: inventory_hostname in __tun_plugin_todo.hosts.load_at_boot
      run_once: "{{ not __tun_plugin_todo.hosts.load_at_boot }}"

    - name: Stop loading it at boot
      ansible.builtin.file:
        path: "{{ __tun_plugin_file }}"
        state: absent
      when: inventory_hostname in __tun_plugin_todo.hosts.stop_loading
      run_once: "{{ not __tun_plugin_todo.hosts.stop_loading }}"

- name: Run the TUN plugin
  metalwake.k8s.component:
    name: tun_plugin
  run_once: true
  register: __tun_plugin_result
