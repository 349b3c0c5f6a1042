---
discovery_enabled: true
discovery_labels: {}
