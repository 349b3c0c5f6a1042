---
# Host names should be your Nodes' names. Ansible needs SSH and sudo on each.
all:
  hosts:
    server1: {ansible_host: 192.0.2.11}
    gpu1: {ansible_host: 192.0.2.12}
    gpu2: {ansible_host: 192.0.2.13}

# The autoscaler powers off these and no others. Prove each one first:
#   ansible-playbook metalwake.k8s.cycle -i inventory.yml -e target=gpu1
may_sleep:
  hosts:
    # gpu1:
    # gpu2:

# After a GPU fault, or when they stay unreachable, these are drained and rebooted. See docs/repair.md.
may_repair:
  hosts:
    # gpu1:
    # gpu2:
