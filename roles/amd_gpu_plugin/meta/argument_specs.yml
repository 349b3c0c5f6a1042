---
argument_specs:
  main:
    short_description: Make AMD GPUs schedulable
    description:
      - Runs AMD's device plugin on the nodes that have a usable AMD GPU. A pod asks for C(amd.com/gpu).
    options:
      amd_gpu_plugin_enabled:
        description: Whether to run it. Switching it off removes it.
        type: bool
        default: true
      amd_gpu_plugin_image:
        description: An image to run instead of the pinned one.
        type: str
        default: ""
      amd_gpu_plugin_resources:
        description: The container's requests and limits.
        type: dict
        default:
          requests:
            cpu: 20m
            memory: 32Mi
      amd_gpu_plugin_select_by:
        description: Whose labels choose the nodes, the role C(discovery)'s or Node Feature Discovery's.
        type: str
        choices: [metalwake, nfd]
        default: metalwake
