---
# ansible-playbook metalwake.k8s.maintain -e target=gpus -e nvidia_driver_package=cuda-drivers \
#   -e maintain_tasks=examples/maintenance/upgrade-nvidia-driver.yml
# The machines must have the package's repository already. Name the package by which the driver was installed, such as
# nvidia-open, cuda-drivers, or Ubuntu's nvidia-driver-580-server.
- name: Install the newest version of the driver's package
  ansible.builtin.package:
    name: "{{ nvidia_driver_package | default(undef('Name the package, as in -e nvidia_driver_package=nvidia-open')) }}"
    state: latest # noqa: package-latest
    update_cache: true
  become: true
  register: nvidia_driver_upgrade

- name: Ask for a reboot, which loads the new driver
  ansible.builtin.file:
    path: /run/reboot-required
    state: touch
    mode: "0644"
  become: true
  when: nvidia_driver_upgrade is changed # noqa: no-handler

# A package can install cleanly although its module failed to build. The machine would then boot with no GPU.
- name: Require a driver module for the newest kernel
  ansible.builtin.shell: modinfo --set-version "$(ls -v /lib/modules | tail -n 1)" --field version nvidia # noqa: risky-shell-pipe
  become: true
  changed_when: false
