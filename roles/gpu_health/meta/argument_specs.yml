---
argument_specs:
  main:
    short_description: Report GPU faults as Node conditions
    description:
      - Runs the GPU health daemon and Node Problem Detector on each node with a usable NVIDIA GPU.
    options:
      gpu_health_enabled:
        description: When false, the pods are removed, along with their conditions, taints and files.
        type: bool
        default: true
      gpu_health_taint:
        description: Give a node with a GPU fault the taint C(metalwake.io/gpu-fault:NoSchedule) until the fault clears.
        type: bool
        default: false
      gpu_health_kernel_log:
        description:
          - Read the kernel log, for XIDs and for the detector's usual kernel monitors. It takes privileged containers.
          - When false, XIDs come from NVML alone, which misses those from before the daemon started.
        type: bool
        default: true
      gpu_health_check_tun:
        description: Also report C(TUNUnavailable) on these nodes. It makes the daemon's container privileged.
        type: bool
        default: false
      gpu_health_expected_gpus:
        description: For each host, how many NVIDIA GPUs the driver must list. With 0, the most that were ever found usable.
        type: int
        default: 0
      gpu_health_expected_nvlinks:
        description: For each host, how many NVLinks of each GPU must be up. With 0, NVLink is not judged.
        type: int
        default: 0
      gpu_health_temperature_threshold:
        description: Degrees Celsius above which a GPU is degraded at once. With 0, each card's own limit applies.
        type: int
        default: 0
      gpu_health_memory_threshold:
        description: Percent of GPU memory in use above which an event is raised, never a condition. 0 is off.
        type: int
        default: 0
      gpu_health_xid_classes:
        description:
          - XIDs to treat differently, as a class for each number.
          - The classes are C(application), C(informational), C(other), C(reset), C(hardware) and C(unavailable).
        type: dict
        default: {}
      gpu_health_install_detector:
        description: Set to false where a detector runs outside a pod, as a systemd unit does. One in a pod is noticed.
        type: bool
        default: true
      gpu_health_detector_image:
        description: An image of stock Node Problem Detector to run instead of the pinned one.
        type: str
        default: ""
      gpu_health_external_monitor_image:
        description: An image of a detector with external monitors. It is run instead, and asks the daemon over gRPC.
        type: str
        default: ""
      gpu_health_resources:
        description: Requests and limits of the daemon.
        type: dict
        default:
          requests: {cpu: 10m, memory: 64Mi}
          limits: {memory: 256Mi}
      gpu_health_detector_resources:
        description: Requests and limits of the detector.
        type: dict
        default:
          requests: {cpu: 20m, memory: 48Mi}
          limits: {memory: 256Mi}
