---
# For `promtool test rules`. Each rule has a series that trips it, on a machine named "bad", and one that comes close.
rule_files:
  - ../../../roles/gpu_exporter/files/alerts.yml
tests:
  - name: Faults of a GPU
    interval: 1m
    input_series:
      - {series: 'nvidia_gpu_up{hostname="bad"}', values: 0x20}
      - {series: 'nvidia_gpu_up{hostname="blip"}', values: 1x8 0x11}
      - {series: 'nvidia_gpu_exporter_expected_gpus{hostname="bad"}', values: 2x20}
      - {series: 'nvidia_gpu_exporter_expected_gpus{hostname="blip"}', values: 1x20}
      - {series: 'nvidia_gpu_exporter_expected_gpus{hostname="empty"}', values: 1x20}
      - {series: 'nvidia_gpu_exporter_collection_success{hostname="empty"}', values: 1x20}
      - {series: 'nvidia_gpu_temperature_celsius{hostname="bad"}', values: 88x20}
      - {series: 'nvidia_gpu_temperature_limit_celsius{hostname="bad"}', values: 87x20}
      - {series: 'nvidia_gpu_temperature_celsius{hostname="hardy"}', values: 88x20}
      - {series: 'nvidia_gpu_temperature_limit_celsius{hostname="hardy"}', values: 90x20}
      - {series: 'nvidia_gpu_throttle_reason_active{hostname="bad",reason="hardware_slowdown"}', values: 1x20}
      - {series: 'nvidia_gpu_throttle_reason_active{hostname="bad",reason="power_brake"}', values: 1x20}
      - {series: 'nvidia_gpu_throttle_reason_active{hostname="busy",reason="power_cap"}', values: 1x20}
      - {series: 'nvidia_gpu_ecc_errors_total{hostname="bad",type="uncorrected"}', values: 1x20}
      - {series: 'nvidia_gpu_ecc_errors_total{hostname="good",type="corrected"}', values: 0+9x20}
      - {series: 'nvidia_gpu_row_remap_failed{hostname="bad"}', values: 1x20}
      - {series: 'nvidia_gpu_row_remap_failed{hostname="good"}', values: 0x20}
      - {series: 'nvidia_gpu_xid_last_timestamp_seconds{hostname="bad",xid="79"}', values: 1x20}
      - {series: 'nvidia_gpu_xid_last_timestamp_seconds{hostname="buggy-app",xid="13"}', values: 1x20}
    promql_expr_test:
      - expr: sum by (alertname, hostname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="GPUDown",hostname="bad"}', value: 1}
          - {labels: '{alertname="GPUMissing",hostname="bad"}', value: 1}
          - {labels: '{alertname="GPUMissing",hostname="empty"}', value: 1}
          - {labels: '{alertname="GPUOverheating",hostname="bad"}', value: 1}
          - {labels: '{alertname="GPUHardwareSlowdown",hostname="bad"}', value: 1}
          - {labels: '{alertname="GPUUncorrectableMemoryErrors",hostname="bad"}', value: 1}
          - {labels: '{alertname="GPURowRemapFailed",hostname="bad"}', value: 1}
          - {labels: '{alertname="GPUFatalXid",hostname="bad"}', value: 1}
      - expr: ALERTS{alertname="GPUFatalXid"}
        eval_time: 20m
        exp_samples: []

  - name: Faults of an Intel or AMD GPU, and one alert for a fault that both families show
    interval: 1m
    input_series:
      - {series: 'metalwake_gpu_up{hostname="bad",vendor="intel",pci_address="0000:03:00.0"}', values: 0x130}
      - {series: 'metalwake_gpu_up{hostname="good",vendor="amd"}', values: 1x130}
      - {series: 'metalwake_gpu_up{hostname="twice",vendor="nvidia"}', values: 0x130}
      - {series: 'nvidia_gpu_up{hostname="twice",gpu_id="0"}', values: 0x130}
      - {series: 'metalwake_gpu_temperature_celsius{hostname="bad",sensor="gpu"}', values: 101x130}
      - {series: 'metalwake_gpu_temperature_limit_celsius{hostname="bad",sensor="gpu"}', values: 100x130}
      - {series: 'metalwake_gpu_temperature_celsius{hostname="bad",sensor="hotspot"}', values: 111x130}
      - {series: 'metalwake_gpu_temperature_limit_celsius{hostname="bad",sensor="hotspot"}', values: 110x130}
      - {series: 'metalwake_gpu_temperature_celsius{hostname="good",sensor="hotspot"}', values: 105x130}
      - {series: 'metalwake_gpu_temperature_limit_celsius{hostname="good",sensor="hotspot"}', values: 110x130}
      - {series: 'metalwake_gpu_temperature_limit_celsius{hostname="good",sensor="gpu"}', values: 100x130}
      - {series: 'metalwake_gpu_ecc_errors_total{hostname="bad",vendor="amd",type="uncorrected"}', values: 1x130}
      - {series: 'metalwake_gpu_ecc_errors_total{hostname="good",vendor="amd",type="corrected"}', values: 0+9x130}
      - {series: 'metalwake_gpu_pcie_errors_total{hostname="bad",type="fatal"}', values: 0x15 1x114}
      - {series: 'metalwake_gpu_pcie_errors_total{hostname="good",type="correctable"}', values: 0+9x130}
      - {series: 'metalwake_gpu_exporter_collection_success{hostname="bad",backend="drm"}', values: 0x130}
      - {series: 'metalwake_gpu_exporter_attribution_success{hostname="bad",backend="drm"}', values: 0x130}
      - {series: 'metalwake_gpu_exporter_attribution_success{hostname="twice",backend="drm"}', values: 0x130}
      - {series: 'metalwake_gpu_exporter_attribution_success{hostname="twice",backend="nvidia"}', values: 0x130}
      - {series: 'nvidia_gpu_exporter_attribution_success{hostname="twice"}', values: 0x130}
      - {series: 'metalwake_gpu_exporter_collection_success{hostname="paused",backend="drm"}', values: 0x130}
      - {series: 'metalwake_gpu_exporter_driver_state{hostname="paused",backend="drm",state="paused"}', values: 1x130}
    promql_expr_test:
      - expr: sum by (alertname, hostname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="GPUDown",hostname="bad"}', value: 1}
          - {labels: '{alertname="GPUDown",hostname="twice"}', value: 1}
          - {labels: '{alertname="GPUOverheating",hostname="bad"}', value: 1}
          - {labels: '{alertname="GPUUncorrectableMemoryErrors",hostname="bad"}', value: 1}
          - {labels: '{alertname="GPUFatalPcieError",hostname="bad"}', value: 1}
          - {labels: '{alertname="GPUCollectionFailing",hostname="bad"}', value: 1}
          - {labels: '{alertname="GPUAttributionFailing",hostname="bad"}', value: 1}
          - {labels: '{alertname="GPUAttributionFailing",hostname="twice"}', value: 1}
      - expr: sum by (alertname) (ALERTS{alertstate="firing",hostname="paused"})
        eval_time: 125m
        exp_samples:
          - {labels: '{alertname="GPUMonitoringLeftPaused"}', value: 1}
    alert_rule_test:
      - alertname: GPUDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {hostname: bad, vendor: intel, pci_address: "0000:03:00.0", severity: critical}
            exp_annotations:
              summary: GPU 0000:03:00.0 of bad is missing, does not answer or needs a reset.
              description: The state label of metalwake_gpu_info says which. Drain the node, then reboot it.
          - exp_labels: {hostname: twice, gpu_id: "0", severity: critical}
            exp_annotations:
              summary: GPU 0 of twice is missing, does not answer or needs a reset.
              description: The state label of metalwake_gpu_info says which. Drain the node, then reboot it.

  - name: The exporter's own trouble
    interval: 1m
    input_series:
      - {series: 'nvidia_gpu_exporter_collection_success{hostname="bad"}', values: 0x130}
      - {series: 'nvidia_gpu_exporter_driver_state{hostname="bad",state="paused"}', values: 0x130}
      - {series: 'nvidia_gpu_exporter_collection_success{hostname="paused"}', values: 0x130}
      - {series: 'nvidia_gpu_exporter_driver_state{hostname="paused",state="paused"}', values: 1x130}
      - {series: 'nvidia_gpu_exporter_attribution_success{hostname="bad"}', values: 0x130}
      - {series: 'nvidia_gpu_exporter_attribution_success{hostname="good"}', values: 1x130}
    promql_expr_test:
      - expr: sum by (alertname, hostname) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="GPUCollectionFailing",hostname="bad"}', value: 1}
          - {labels: '{alertname="GPUAttributionFailing",hostname="bad"}', value: 1}
      - expr: sum by (alertname) (ALERTS{alertstate="firing",hostname="paused"})
        eval_time: 125m
        exp_samples:
          - {labels: '{alertname="GPUMonitoringLeftPaused"}', value: 1}

  - name: Machines, of which a sleeping one raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="metalwake-gpu-exporter",node="bad"}', values: 0x20}
      - {series: 'up{job="metalwake-node-problem-detector",node="always-on"}', values: 0x20}
      - {series: 'up{job="metalwake-gpu-exporter",node="sleeper"}', values: 0x20}
      - {series: 'metalwake_machine_state{node="bad",state="on"}', values: 1x20}
      - {series: 'metalwake_machine_state{node="sleeper",state="asleep"}', values: 1x20}
      - {series: 'metalwake_machine_state{node="dead",state="failed"}', values: 1x20}
      - {series: 'metalwake_machine_failures_total{node="bad",kind="power_off"}', values: 0x5 1x14}
      - {series: 'metalwake_machine_failures_total{node="sleeper",kind="power_off"}', values: 3x20}
      - {series: 'problem_gauge{node="bad",type="GPUMonitorStale"}', values: 1x20}
      - {series: 'problem_gauge{node="sleeper",type="GPUDegraded"}', values: 0x20}
      - {series: metalwake_autoscaler_api_connected, values: 0x20}
    promql_expr_test:
      - expr: sum by (alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="GPUMonitorDown",node="bad"}', value: 1}
          - {labels: '{alertname="GPUMonitorDown",node="always-on"}', value: 1}
          - {labels: '{alertname="GPUNodeProblem",node="bad"}', value: 1}
          - {labels: '{alertname="MachineOutOfService",node="dead"}', value: 1}
          - {labels: '{alertname="MachineDoesNotPowerOff",node="bad"}', value: 1}
          - {labels: '{alertname="AutoscalerCutOff"}', value: 1}
    alert_rule_test:
      - alertname: MachineOutOfService
        eval_time: 15m
        exp_alerts:
          - exp_labels: {node: dead, state: failed, severity: warning}
            exp_annotations:
              summary: Machine dead is in the state failed.
              description: The status playbook says what is wrong and how to fix it.

  - name: Repairs, of which one that goes well raises nothing
    interval: 1m
    input_series:
      - {series: 'metalwake_machine_repair{node="bad",stage="needs-person"}', values: 1x70}
      - {series: 'metalwake_machine_state{node="bad",state="lost"}', values: 1x70}
      - {series: 'metalwake_machine_repair{node="held",stage="waiting"}', values: 1x30 stale _x9 1x30}
      - {series: 'metalwake_machine_repair{node="held",stage="rebooting"}', values: _x31 1x9 stale}
      - {series: 'metalwake_machine_state{node="held",state="closed"}', values: 1x70}
      - {series: 'metalwake_machine_repair{node="next",stage="waiting"}', values: _x30 1x40}
      - {series: 'metalwake_machine_repair{node="slow",stage="rebooting"}', values: _x20 1x50}
      - {series: 'metalwake_machine_state{node="slow",state="rebooting"}', values: _x20 1x50}
      - {series: 'up{job="metalwake-gpu-exporter",node="slow"}', values: _x20 0x50}
      - {series: 'metalwake_machine_repair{node="cold",stage="power-cycling"}', values: _x20 1x50}
      - {series: 'metalwake_machine_state{node="cold",state="lost"}', values: _x20 1x50}
      - {series: 'metalwake_machine_repair{node="cured",stage="probation"}', values: 1x70}
      - {series: metalwake_repair_paused, values: 0x70 1x10}
    promql_expr_test:
      - expr: sum by (alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="MachineNeedsPerson",node="bad"}', value: 1}
          - {labels: '{alertname="MachineRepairWaiting",node="held"}', value: 1}
      - expr: sum by (alertname) (ALERTS{alertstate="firing",node=""})
        eval_time: 78m
        exp_samples:
          - {labels: '{alertname="RepairPaused"}', value: 1}
