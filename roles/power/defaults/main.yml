---
power_enabled: true
power_control_plane_groups: [etcd, kube_control_plane, server]
power_ignore_holds: []
power_mac: ""
power_broadcast: ""
power_port: 9
power_source: ""
power_secure_on: ""
power_ssh_host: ""
power_ssh_port: 0
power_ssh_user: ""
power_off_command: [systemctl, poweroff]
power_ipmi: null
power_redfish: null
power_command: null
