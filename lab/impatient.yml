---
# For `site.yml -e @lab/impatient.yml`: idle machines sleep after seconds, and the energy that saves is counted.
autoscaler_scan_interval: 2
autoscaler_unneeded_time: 10
autoscaler_delay_after_add: 10
autoscaler_hold_recheck: 5
autoscaler_idle_watts: 120
autoscaler_refusal_pause: 10
autoscaler_boot_timeout: 90
# With `-e metalwake_repair_group=nvidia`, a repair takes under a minute.
autoscaler_repair_settle_time: 20
autoscaler_repair_probation_time: 30
autoscaler_repair_verify_timeout: 90
autoscaler_repair_unreachable_time: 60
