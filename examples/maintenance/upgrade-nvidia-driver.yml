---
# ansible-playbook playbooks/maintain.yml -e target=gpus -e nvidia_driver_package=cuda-drivers \
#   -e maintain_tasks=examples/maintenance/upgrade-nvidia-driver.yml
# Name the package by which the driver was installed, such as nvidia-open, cuda-drivers, or Ubuntu's
# nvidia-driver-580-server.
- name: List the installed packages
  ansible.builtin.package_facts:

# The next task would install it on a machine with no GPU, or in place of another kind of driver.
- name: Require that the driver was installed by this package
  ansible.builtin.assert:
    that: nvidia_driver_package | default('') in ansible_facts['packages']
    fail_msg: Name the driver's package that this machine has, as in -e nvidia_driver_package=nvidia-open.
    quiet: true

- name: Install the newest version of the driver's package
  ansible.builtin.package:
    name: "{{ nvidia_driver_package }}"
    state: latest # noqa: package-latest
    update_cache: true
    # A machine that has slept for long runs its own overdue upgrade right after the boot.
    lock_timeout: 900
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
# RHEL's kernels do not sort by name, and Debian renames the modules, as in nvidia-current-uvm.
- name: Require a driver module for the kernel of the next boot
  ansible.builtin.shell: | # noqa: risky-shell-pipe
    kernel=$(grubby --default-kernel 2>/dev/null || ls -v /boot/vmlinuz-* | tail -n 1)
    grep -E '^[^:]*/nvidia[^/:]*-uvm\.ko' "/lib/modules/${kernel##*/vmlinuz-}/modules.dep"
  become: true
  changed_when: false
