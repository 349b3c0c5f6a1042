---
argument_specs:
  main:
    short_description: Give unprivileged pods the TUN device
    description:
      - Runs generic-device-plugin. A pod asks for C(squat.ai/tun) in its limits.
    options:
      tun_plugin_enabled:
        description: Whether to run it. Switching it off removes it.
        type: bool
        default: true
      tun_plugin_image:
        description: An image to run instead of the pinned one.
        type: str
        default: ""
      tun_plugin_resources:
        description: The container's requests and limits.
        type: dict
        default:
          requests:
            cpu: 10m
            memory: 16Mi
          limits:
            memory: 64Mi
      tun_plugin_domain:
        description: What the resources' names start with.
        type: str
        default: squat.ai
      tun_plugin_devices:
        description: The devices to offer. A node that lacks one offers none of it.
        type: list
        elements: dict
        default:
          - name: tun
            paths: [/dev/net/tun]
            count: 1000
        options:
          name:
            description: The resource's name after the domain.
            type: str
            required: true
          paths:
            description: The device files that a pod gets. Each may be a glob.
            type: list
            elements: str
          usb:
            description: Instead of paths, USB IDs as C(lsusb) prints them.
            type: list
            elements: str
          count:
            description: How many pods may hold it at once.
            type: int
            default: 1
      tun_plugin_scrape_interval:
        description: How often Prometheus scrapes it, where the Prometheus Operator runs.
        type: str
        default: 15s
