---
argument_specs:
  main:
    short_description: Make Intel GPUs schedulable
    description:
      - Runs Intel's GPU plugin on the nodes that have a usable Intel GPU. A pod asks for C(gpu.intel.com/i915) or
        C(gpu.intel.com/xe), after the GPU's driver.
      - Where Intel's operator runs, it creates a C(GpuDevicePlugin) instead of the DaemonSet.
    options:
      intel_gpu_plugin_enabled:
        description: Whether to run it. Switching it off removes it.
        type: bool
        default: true
      intel_gpu_plugin_image:
        description: An image to run instead of the pinned one.
        type: str
        default: ""
      intel_gpu_plugin_resources:
        description: The container's requests and limits.
        type: dict
        default:
          requests:
            cpu: 40m
            memory: 45Mi
          limits:
            memory: 90Mi
      intel_gpu_plugin_select_by:
        description: Whose labels choose the nodes, the role C(discovery)'s or Node Feature Discovery's.
        type: str
        choices: [metalwake, nfd]
        default: metalwake
      intel_gpu_plugin_monitoring:
        description: Also offer the monitoring resource, which gives an exporter all of a node's GPUs.
        type: bool
        default: true
      intel_gpu_plugin_allocation_policy:
        description: How pods are spread over a node's shared GPUs.
        type: str
        choices: [none, balanced, packed]
        default: none
      gpu_shared_across_max_pods:
        description: >-
          How many pods may share one GPU; 1 if not set. It can differ by host, so set it in the inventory or with C(-e).
        type: int
