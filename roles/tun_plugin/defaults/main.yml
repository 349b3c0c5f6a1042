---
tun_plugin_enabled: true
tun_plugin_image: ""
tun_plugin_resources:
  requests:
    cpu: 10m
    memory: 16Mi
  limits:
    memory: 64Mi
tun_plugin_domain: squat.ai
tun_plugin_devices:
  - name: tun
    paths:
      - /dev/net/tun
    count: 1000
tun_plugin_scrape_interval: 15s
