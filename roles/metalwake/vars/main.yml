---
# Whether this run has reached the host. Tasks on a host ask this, so that a sleeping one costs no time.
metalwake_awake: "{{ __metalwake_gathered.ansible_facts.metalwake_hardware is defined }}"
