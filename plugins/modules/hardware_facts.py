#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: hardware_facts
short_description: Find a machine's GPUs, TUN device, CPU, memory and network ports
version_added: 0.1.0
description:
  - Reads the kernel's files and sets the fact C(metalwake_hardware). It changes nothing, and loads no kernel module.
  - It lists every GPU, with a reason if pods cannot use it. The displays of BMCs and virtual machines do not count.
  - It asks the running containerd or CRI-O for its handlers. If that does not answer, it reads that runtime's config.
  - NVIDIA GPUs get more detail where the host has the C(pynvml) library or C(nvidia-smi). Neither is required.
  - Only root may read the Wake-on-LAN state and the system UUID. Without C(become) they are V(null),
    and the container runtime does not answer.
author: Metalwake contributors (@metalwake)
extends_documentation_fragment:
  - metalwake.k8s.attributes.read_only
options:
  root:
    description:
      - The folder that holds C(sys), C(proc), C(dev) and C(etc), such as a recorded copy of another machine's.
      - With a root other than V(/), addresses, the Wake-on-LAN state and NVML's details are left out, and the container
        runtime is asked only if its socket is below this folder.
    type: path
    default: /
"""

EXAMPLES = r"""
# ansible all --become -m metalwake.k8s.hardware_facts

- name: Find the hardware
  metalwake.k8s.hardware_facts:
  become: true

- name: Say why a GPU cannot be used
  ansible.builtin.debug:
    msg: "{{ item.pci_address }}: {{ item.reason }}"
  loop: "{{ ansible_facts.metalwake_hardware.gpus | rejectattr('usable') }}"
"""

RETURN = r"""
ansible_facts:
  description: The facts.
  returned: success
  type: dict
  contains:
    metalwake_hardware:
      description: The machine's hardware.
      type: dict
      contains:
        hostname: {description: The kernel's host name., type: str}
        machine_id: {description: The content of C(/etc/machine-id)., type: str}
        system_uuid: {description: The firmware's UUID in lower case., type: str}
        boot_id: {description: The kernel's ID of the present boot., type: str}
        architecture: {description: As C(uname -m) prints it., type: str, sample: x86_64}
        cpu:
          description: The processors.
          type: dict
          contains:
            count: {description: Logical processors that are online., type: int}
            model: {description: The model's name if the kernel tells it., type: str}
        memory:
          description: The main memory.
          type: dict
          contains:
            total_bytes: {description: What the kernel can use., type: int}
        gpus:
          description: One entry a GPU, PCI cards first. An Intel card that is split by SR-IOV shows as its parts.
          type: list
          elements: dict
          contains:
            vendor: {description: The maker., type: str, choices: [nvidia, intel, amd, other]}
            vendor_id: {description: The maker's PCI ID., type: str, returned: for a card of another maker}
            pci_address: {description: Empty if it is not a PCI device., type: str, sample: "0000:01:00.0"}
            platform_device: {description: The kernel's name for it., type: str, returned: off the PCI bus}
            device_id: {description: The PCI device ID or the device tree's model., type: str, sample: "0x2330"}
            driver: {description: The bound kernel driver or V(null)., type: str, sample: i915}
            usable: {description: Whether the vendor's device plugin works with this driver., type: bool}
            reason: {description: Why it is not usable and what to do., type: str, returned: when not usable}
            trouble: {description: A driver error that a reboot may cure., type: str, returned: when NVML fails}
            model: {description: The product's name., type: str, returned: when the driver tells}
            uuid: {description: NVIDIA's identifier., type: str, returned: when the driver tells}
            memory_bytes: {description: The GPU's own memory., type: int, returned: when the driver tells}
            driver_version: {description: NVIDIA's driver version., type: str, returned: when the driver tells}
            integrated:
              description: Whether it is part of the CPU.
              type: bool
              returned: for a usable Intel or AMD GPU
            numa_node: {description: The nearest NUMA node., type: int, returned: when known}
        kubelet:
          description: The running kubelet. A value that it was not given, or that cannot be seen, is V(null).
          type: dict
          contains:
            root_dir: {description: The folder that holds its C(pod-resources)., type: str, sample: /var/lib/kubelet}
            runtime_socket: {description: The container runtime's socket that it is set to use., type: str}
        container_runtime:
          description: The runtime of the machine's pods. What is not known is V(null).
          type: dict
          contains:
            name: {description: The program., type: str, choices: [containerd, cri-o]}
            distribution: {description: The distribution that ships it., type: str, choices: [k3s, rke2, k0s, microk8s]}
            config: {description: The path of the config that it reads., type: str}
            answered: {description: Whether the handlers come from the runtime and not from its config., type: bool}
            handlers: {description: The names that a RuntimeClass can ask for., type: list, elements: str}
            default_handler: {description: The handler of pods without a RuntimeClass., type: str}
            nvidia_handler: {description: The handler that runs NVIDIA's runtime., type: str, sample: nvidia}
            nvidia_awaits_restart: {description: Whether that handler appears only after a restart., type: bool}
        nvidia_runtime:
          description: The NVIDIA Container Toolkit.
          type: dict
          contains:
            installed: {description: Whether C(nvidia-container-runtime) is there., type: bool}
            handler: {description: Whether the container runtime has a handler for it., type: bool}
        tun:
          description: The TUN device.
          type: dict
          contains:
            usable: {description: Whether pods can have it once its module is loaded., type: bool}
            loaded: {description: Whether the driver is in the kernel now., type: bool}
            reason: {description: Why it is not usable and what to do. Otherwise V(null)., type: str}
        nics:
          description: The physical Ethernet ports. Bonds, bridges, VLANs and Wi-Fi are left out.
          type: list
          elements: dict
          contains:
            name: {description: The interface's name., type: str}
            mac: {description: The permanent MAC that a magic packet must name., type: str}
            link_up: {description: Whether it has a link., type: bool}
            addresses:
              description: The IPv4 addresses of the port and of what is on top of it, such as a bond or any bridge.
              type: list
              elements: dict
              sample: [{address: 192.0.2.11, prefix: 24, broadcast: 192.0.2.255}]
            wake_on_lan:
              description: Waking by magic packet. A value that cannot be read is V(null).
              type: dict
              sample: {supported: true, enabled: false}
tun_loads_at_boot:
  description: Whether the role C(tun_plugin) has already told the machine to load the tun module at each boot.
  returned: success
  type: bool
  version_added: 0.2.0
"""

from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.errors import MetalwakeError
from ..module_utils.hardware.facts import gather
from ..module_utils.hardware.tun import loads_at_boot


def main() -> None:
    module = AnsibleModule(argument_spec={"root": {"type": "path", "default": "/"}}, supports_check_mode=True)
    root = Path(module.params["root"])
    try:
        facts = {"metalwake_hardware": gather(root)}
        module.exit_json(changed=False, ansible_facts=facts, tun_loads_at_boot=loads_at_boot(root))
    except MetalwakeError as error:
        module.fail_json(msg=str(error))


if __name__ == "__main__":
    main()
