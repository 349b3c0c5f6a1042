version: 1
dryRun: true
gpuLabel: example.org/gpu
namespace: metalwake-system
nodeGroups:
  - {id: small, minSize: 1, maxSize: 2, unneededSeconds: 600}
  - {id: large}
nodes:
  - hostname: node1
    group: small
    ip: 192.0.2.21
    mac: "02:11:22:33:44:55"
    cpu: 3500m
    memory: 8Gi
    labels: {example.org/rack: a}
    taints: [{key: example.org/slow, value: "true", effect: NoSchedule}]
    power:
      ssh: {host: 192.0.2.21, port: 2222, user: metalwake, keyFile: ssh-key, hostKeys: [ssh-ed25519 AAAA], timeout: 5}
      ignoreHolds: [keep-awake, ceph, longhorn, volumes, login, inhibitor, gpu, wake-on-lan]
  - hostname: node2.example.net
    group: large
    power:
      redfish:
        url: https://bmc2.example.net
        user: metalwake
        passwordFile: bmc2-password
        caCertificate: ""
        verifyIdentity: false
        timeout: 30
timing: {boot: 300, devices: 60, drain: 60, powerOff: 120, wakeRepeat: 2, holdRecheck: 30, refusalPause: 300, quarantine: 900, stagger: 2}
