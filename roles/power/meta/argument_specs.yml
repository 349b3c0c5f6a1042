---
argument_specs:
  main:
    short_description: Prepare the machines that may sleep to be switched off and on
    description:
      - On each host of the sleep group, arms Wake-on-LAN and installs a key that can only power the host off.
        Removes both from every other host.
      - All but O(power_enabled) may differ by host. Set them in the inventory, where the modules
        M(metalwake.k8s.wake) and M(metalwake.k8s.shutdown) find them too.
    options:
      power_enabled:
        description: When false, the key, the guard and the arming unit are removed.
        type: bool
        default: true
      power_control_plane_groups:
        description: Inventory groups whose hosts never sleep, whatever the labels on their Nodes.
        type: list
        elements: str
        default: [etcd, kube_control_plane, server]
      power_ignore_holds:
        description: Reasons to stay on that do not count for this host.
        type: list
        elements: str
        choices: [keep-awake, ceph, longhorn, volumes, login, inhibitor, gpu, wake-on-lan]
        default: []
      power_mac:
        description:
          - The MAC address to wake, in quotes, or a list of them. By default, those of all connected cards that
            wake on a magic packet.
          - A card named here is trusted to wake the machine even if its driver does not say so.
        type: raw
        default: ""
      power_broadcast:
        description: Where magic packets go. By default, the broadcast address of each card's subnet.
        type: str
        default: ""
      power_port:
        description: The UDP port of magic packets.
        type: int
        default: 9
      power_source:
        description: The sender's own address, where it has several to choose from.
        type: str
        default: ""
      power_secure_on:
        description: The SecureOn password that the card has been given, in quotes and written like a MAC address.
        type: raw
        default: ""
      power_ssh_host:
        description: Where the autoscaler reaches the host's sshd. By default, the Node's internal address.
        type: str
        default: ""
      power_ssh_port:
        description: The port of the host's sshd. By default C(ansible_port), else 22.
        type: int
        default: 0
      power_ssh_user:
        description: The account that gets the power-off key. By default, the one that Ansible first logged in as.
        type: str
        default: ""
      power_off_command:
        description: What the host runs, as root, to power itself off.
        type: list
        elements: str
        default: [systemctl, poweroff]
      power_ipmi:
        description: Switch the host through its BMC, with IPMI over LAN.
        type: dict
        options:
          host:
            description: The BMC's address.
            type: str
            required: true
          port:
            description: Its UDP port.
            type: int
            default: 623
          user:
            description: A user with at least operator rights.
            type: str
            required: true
          password:
            description: Its password. It is stored in a Secret.
            type: str
            required: true
          verify_identity:
            description: Refuse a BMC that reports another system UUID than the host's.
            type: bool
            default: true
      power_redfish:
        description: Switch the host through its BMC, with Redfish.
        type: dict
        options:
          url:
            description: The BMC's address with no path, such as C(https://bmc1.example.net).
            type: str
            required: true
          user:
            description: A user who may reset the system.
            type: str
            required: true
          password:
            description: Its password. It is stored in a Secret.
            type: str
            required: true
          system:
            description: The system's Id, where the BMC has several and their UUIDs do not tell them apart.
            type: str
            default: ""
          ca_certificate:
            description: PEM text of the authority that signed the BMC's certificate, or of a self-signed one.
            type: str
            default: ""
          verify_certificate:
            description: When false, any certificate is accepted, and so is plain HTTP.
            type: bool
            default: true
          verify_identity:
            description: Refuse a BMC that reports another system UUID than the host's.
            type: bool
            default: true
      power_command:
        description:
          - Switch the host with programs of your own, each an argument list that runs with no shell.
          - The modules run them on the controller, and the autoscaler in its pod.
        type: dict
        options:
          power_on:
            description: Switches the host on. It is repeated until the host is up, so it must not toggle.
            type: list
            elements: str
            default: []
          power_off:
            description: Shuts the host down cleanly. Without it, that is done over SSH.
            type: list
            elements: str
            default: []
          force_off:
            description: Cuts the power. Only M(metalwake.k8s.shutdown) runs it, and only when asked to.
            type: list
            elements: str
            default: []
          status:
            description: Prints C(on) or C(off).
            type: list
            elements: str
            default: []
          environment:
            description: Environment variables for all four. They are stored in a Secret, so tokens belong here.
            type: dict
            default: {}
          timeout:
            description: Seconds that each may take.
            type: int
            default: 60
