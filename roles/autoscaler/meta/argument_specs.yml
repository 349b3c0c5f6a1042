---
argument_specs:
  main:
    short_description: Let idle machines sleep until a pod needs them
    description:
      - Runs Cluster Autoscaler with our service as its cloud provider, for the hosts that the power role enrolled.
    options:
      autoscaler_enabled:
        description: Whether to run it. Switching it off removes it, once no machine sleeps.
        type: bool
        default: true
      autoscaler_image:
        description: A Cluster Autoscaler image to run instead of the one pinned for the cluster's version.
        type: str
        default: ""
      autoscaler_dry_run:
        description: Only say, in Events and the log, what would be woken and powered off. No pod is evicted.
        type: bool
        default: false
      autoscaler_groups:
        description: Overrides for the node groups. Like machines are grouped without it.
        type: list
        default: []
        elements: dict
        options:
          name:
            description: An automatic group's name, as the run prints it, or a new one.
            type: str
            required: true
          hosts:
            description: The inventory hosts to put in it. They should be alike.
            type: list
            elements: str
          min_size:
            description: How many of its machines always stay on. By default none.
            type: int
          max_size:
            description: How many may be on at once. By default all.
            type: int
          priority:
            description: Of the groups that fit a pod, the highest wakes first. By default 20, or 10 with GPUs.
            type: int
          unneeded_time:
            description: Replaces O(autoscaler_unneeded_time) for this group.
            type: int
      autoscaler_idle_watts:
        description: Set on a host. What it draws when on and idle, for the metric of energy saved.
        type: float
        default: 0
      autoscaler_scan_interval:
        description: Seconds between Cluster Autoscaler's looks at the cluster.
        type: int
        default: 10
      autoscaler_unneeded_time:
        description: Seconds that a machine must be unneeded before it is drained and powered off.
        type: int
        default: 1200
      autoscaler_delay_after_add:
        description: Seconds after a wake, or a start of the pod, in which nothing is powered off.
        type: int
        default: 600
      autoscaler_provision_time:
        description: Seconds after which Cluster Autoscaler gives up on a wake. Leave room for a spare's boot.
        type: int
        default: 1500
      autoscaler_utilization_threshold:
        description: The share of a machine's CPU and memory, or GPUs, below which its pods may be moved off.
        type: float
        default: 0.5
      autoscaler_extra_args:
        description: More flags for Cluster Autoscaler. They win over ours.
        type: list
        default: []
        elements: str
      autoscaler_boot_timeout:
        description: Seconds from the first wake to a Ready Node, after which the machine is quarantined.
        type: int
        default: 600
      autoscaler_device_timeout:
        description: Seconds to wait for a Ready Node's GPUs and other devices before it takes pods without them.
        type: int
        default: 120
      autoscaler_drain_timeout:
        description: Seconds to wait for a drained machine's last pods and volumes to go, after which it stays on.
        type: int
        default: 120
      autoscaler_power_off_timeout:
        description: Seconds for a machine to go off, after which it is reported and used again.
        type: int
        default: 300
      autoscaler_hold_recheck:
        description: Seconds between checks of what keeps a machine awake.
        type: int
        default: 60
      autoscaler_refusal_pause:
        description: Seconds before a machine that stayed on may be drained again. Doubles each time.
        type: int
        default: 600
      autoscaler_quarantine_time:
        description: Seconds for which a machine that did not boot is not woken. Doubles each time.
        type: int
        default: 1800
      autoscaler_stagger:
        description: Seconds between one machine's wake and the next one's, against inrush current.
        type: float
        default: 0
      autoscaler_node_selector:
        description: Labels of the nodes that may run the pod. By default, the always-on ones on the sleepers' subnet.
        type: dict
        default: {}
      autoscaler_metrics_port:
        description: The host port of the service's metrics.
        type: int
        default: 8087
      autoscaler_health_port:
        description: The port, on the host's loopback, of Cluster Autoscaler's health check and metrics.
        type: int
        default: 8085
      autoscaler_resources:
        description: Cluster Autoscaler's requests and limits.
        type: dict
        default:
          requests:
            cpu: 20m
            memory: 96Mi
          limits:
            memory: 1Gi
      autoscaler_provider_resources:
        description: Our service's requests and limits.
        type: dict
        default:
          requests:
            cpu: 20m
            memory: 96Mi
          limits:
            memory: 512Mi
