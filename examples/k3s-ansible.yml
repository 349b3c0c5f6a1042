---
# k3s-ansible's layout, whose hosts are addresses: each is matched to its Node by its own host name.
k3s_cluster:
  children:
    server:
      hosts:
        192.0.2.11:
    agent:
      hosts:
        192.0.2.12:
        192.0.2.13:

all:
  vars:
    metalwake_nodes_group: k3s_cluster
    # This would let the autoscaler power off every agent:
    # metalwake_sleep_group: agent
