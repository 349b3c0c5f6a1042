---
# NVIDIA's GPUs are matched by their own series, so that their alerts carry gpu_id and gpu_uuid.
groups:
  - name: metalwake-gpus
    rules:
      - alert: GPUDown
        expr: nvidia_gpu_up == 0 or metalwake_gpu_up{vendor!="nvidia"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            GPU {{ or $labels.gpu_id $labels.pci_address }} of {{ $labels.hostname }} is missing,
            does not answer or needs a reset.
          description: The state label of metalwake_gpu_info says which. Drain the node, then reboot it.
      - alert: GPUMissing
        expr: >-
          max by (hostname) (nvidia_gpu_exporter_expected_gpus) >
          (count by (hostname) (nvidia_gpu_up) or 0 * max by (hostname) (nvidia_gpu_exporter_collection_success == 1))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The driver of {{ $labels.hostname }} lists fewer GPUs than are bound to it.
          description: Look for NVRM lines in the kernel log.
      - alert: GPUCollectionFailing
        expr: >-
          (nvidia_gpu_exporter_collection_success == 0
          or metalwake_gpu_exporter_collection_success{backend!="nvidia"} == 0)
          unless on (hostname) (nvidia_gpu_exporter_driver_state{state="paused"} == 1
          or metalwake_gpu_exporter_driver_state{state="paused"} == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The GPUs of {{ $labels.hostname }} cannot be read.
          description: The exporter's log names the cause.
      - alert: GPUMonitoringLeftPaused
        expr: >-
          nvidia_gpu_exporter_driver_state{state="paused"} == 1
          or max without (backend) (metalwake_gpu_exporter_driver_state{state="paused"}) == 1
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: GPU monitoring on {{ $labels.hostname }} has been paused for two hours.
          description: Remove /run/metalwake/nvml/paused on that machine.
      - alert: GPUAttributionFailing
        expr: >-
          nvidia_gpu_exporter_attribution_success == 0
          or min without (backend) (metalwake_gpu_exporter_attribution_success) == 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: The kubelet of {{ $labels.hostname }} does not say which pods hold its GPUs.
          description: Check gpu_exporter_pod_resources_dir.
      - alert: GPUOverheating
        expr: >-
          nvidia_gpu_temperature_celsius > nvidia_gpu_temperature_limit_celsius
          or max without (sensor)
          (metalwake_gpu_temperature_celsius{vendor!="nvidia"} > metalwake_gpu_temperature_limit_celsius)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            GPU {{ or $labels.gpu_id $labels.pci_address }} of {{ $labels.hostname }}
            is above its own temperature limit.
          description: Check the fans and the airflow.
      - alert: GPUHardwareSlowdown
        expr: >-
          max without (reason)
          (nvidia_gpu_throttle_reason_active{reason=~"hardware_slowdown|hardware_thermal|power_brake"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: GPU {{ $labels.gpu_id }} of {{ $labels.hostname }} slows itself down to protect its hardware.
          description: Check the cooling and the power supply.
      - alert: GPUUncorrectableMemoryErrors
        expr: >-
          nvidia_gpu_ecc_errors_total{type="uncorrected"} > 0
          or metalwake_gpu_ecc_errors_total{vendor!="nvidia",type="uncorrected"} > 0
        labels: {severity: critical}
        annotations:
          summary: >-
            GPU {{ or $labels.gpu_id $labels.pci_address }} of {{ $labels.hostname }}
            has had uncorrectable memory errors.
          description: Drain the node, then reset the GPU or reboot.
      - alert: GPUFatalPcieError
        expr: increase(metalwake_gpu_pcie_errors_total{type="fatal"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: GPU {{ $labels.pci_address }} of {{ $labels.hostname }} has reported a fatal error on its PCIe link.
          description: Check the card's seat, its riser and its power cables.
      - alert: GPURowRemapFailed
        expr: nvidia_gpu_row_remap_failed == 1
        labels: {severity: critical}
        annotations:
          summary: GPU {{ $labels.gpu_id }} of {{ $labels.hostname }} could not replace a faulty memory row.
          description: The card needs repair.
      # By time, because increase() misses the event that starts a series.
      - alert: GPUFatalXid
        expr: >-
          time() - nvidia_gpu_xid_last_timestamp_seconds{xid=~"46|48|54|62|64|74|79|95|109|110|119|120|136|140|143|151|155|156|158"}
          < 900
        labels: {severity: critical}
        annotations:
          summary: GPU {{ $labels.gpu_id }} of {{ $labels.hostname }} reported XID {{ $labels.xid }}.
          description: The Node's conditions say whether it needs a reset or a repair.
      - alert: GPUNodeProblem
        expr: problem_gauge{type=~"GPU.+"} == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Node {{ $labels.node }} has the condition {{ $labels.type }}.
          description: The condition's message says what is wrong and how to fix it.
      # A sleeping machine keeps its pods, and they do not answer.
      - alert: GPUMonitorDown
        expr: >-
          up{job=~"metalwake-gpu-exporter|metalwake-node-problem-detector"} == 0
          unless on (node) metalwake_machine_state{state!="on"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The pod of {{ $labels.job }} on {{ $labels.node }} does not answer, and the machine should be on.
          description: Until it does, a GPU fault there can go unseen.
  - name: metalwake-power
    rules:
      # A repair takes its machine down on purpose, and has alerts of its own.
      - alert: MachineOutOfService
        expr: >-
          metalwake_machine_state{state=~"failed|quarantined|lost|unknown"} == 1
          unless on (node) metalwake_machine_repair{stage=~"rebooting|power-cycling|verifying|needs-person"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Machine {{ $labels.node }} is in the state {{ $labels.state }}.
          description: The status playbook says what is wrong and how to fix it.
      - alert: MachineDoesNotPowerOff
        expr: increase(metalwake_machine_failures_total{kind="power_off"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: Machine {{ $labels.node }} did not power off when asked.
          description: The status playbook says what is wrong and how to fix it.
      - alert: AutoscalerCutOff
        expr: metalwake_autoscaler_api_connected == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The autoscaler service cannot reach the API server.
          description: Machines neither sleep nor wake until it can.
  - name: metalwake-repair
    rules:
      - alert: MachineNeedsPerson
        expr: metalwake_machine_repair{stage="needs-person"} == 1
        labels: {severity: critical}
        annotations:
          summary: The repair of machine {{ $labels.node }} gave up, and the machine takes no pods.
          description: The status playbook says what was tried, and how to hand the machine back.
      - alert: MachineRepairWaiting
        # A repair that a disruption budget blocks goes back and forth between its stages.
        expr: max without (stage) (metalwake_machine_repair{stage!~"probation|needs-person"}) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Machine {{ $labels.node }} has been in repair for an hour.
          description: The status playbook names what it waits for, such as a hold or a disruption budget.
      - alert: RepairPaused
        expr: metalwake_repair_paused == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Too many machines have failed at once, so none is repaired.
          description: Look for a common cause, such as the network, the power or a driver upgrade.
