nodeGroup: {id: rack, minSize: 0, maxSize: 5}    # or a list, nodeGroups, with `group` on each node
nodes:
  - {hostname: node1, mac: "02:11:22:33:44:55", cpu: 4, memory: 8Gi}    # wake-only
  - hostname: node2
    watts: 60
    resources: {nvidia.com/gpu: 1}
    power:
      wakeOnLan: [{mac: "02:11:22:33:44:66", broadcast: 192.0.2.255}]
      ipmi: {host: bmc2.example.net, user: metalwake, passwordFile: bmc2-password}
timing: {boot: 300, stagger: 2}
