---
# Variables for `site.yml -e @lab/impatient.yml`: idle machines sleep after seconds, not after twenty minutes.
autoscaler_scan_interval: 2
autoscaler_unneeded_time: 10
autoscaler_delay_after_add: 10
autoscaler_hold_recheck: 5
