---
# For `site.yml -e @lab/impatient.yml`: idle machines sleep after seconds, and the energy that saves is counted.
autoscaler_scan_interval: 2
autoscaler_unneeded_time: 10
autoscaler_delay_after_add: 10
autoscaler_hold_recheck: 5
autoscaler_idle_watts: 120
autoscaler_refusal_pause: 10
autoscaler_boot_timeout: 90
