---
argument_specs:
  main:
    short_description: Make NVIDIA GPUs schedulable
    description:
      - Runs NVIDIA's device plugin on the nodes that have its driver and its Container Toolkit. It installs neither.
        A pod asks for C(nvidia.com/gpu). Sharing is by time-slicing, which isolates no memory.
    options:
      nvidia_gpu_plugin_enabled:
        description: Whether to run it. Switching it off removes it.
        type: bool
        default: true
      nvidia_gpu_plugin_image:
        description: An image to run instead of the pinned one.
        type: str
        default: ""
      nvidia_gpu_plugin_resources:
        description: The container's requests and limits.
        type: dict
        default:
          requests:
            cpu: 20m
            memory: 64Mi
      nvidia_gpu_plugin_select_by:
        description: Whose labels choose the nodes, the role C(discovery)'s or Node Feature Discovery's.
        type: str
        choices: [metalwake, nfd]
        default: metalwake
      nvidia_gpu_plugin_mig_strategy:
        description: How MIG slices are offered. The plugin creates none.
        type: str
        choices: [none, single, mixed]
        default: none
      gpu_shared_across_max_pods:
        description: >-
          How many pods may share one GPU; 1 if not set. It can differ by host, so set it in the inventory or with C(-e).
        type: int
