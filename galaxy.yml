---
namespace: metalwake
name: k8s
version: 0.1.0
readme: README.md
authors:
  - The Metalwake contributors
description: >-
  Find the GPUs and devices of your own Kubernetes machines, make them schedulable, watch their health,
  and let idle machines sleep until a pod needs them.
license:
  - GPL-3.0-or-later
tags:
  - infrastructure
  - kubernetes
  - gpu
  - autoscaler
  - wakeonlan
dependencies: {}
# The schema requires the key, and the project has no public home yet.
repository: ""
build_ignore:
  - ".*"
  - "*.tar.gz"
  - ansible.cfg
  - benchmarks
  - build
  - collections
  - dist
  - execution-environment.yml
  - inventory.yml
  - lab
  - Makefile
  - metalwake-report.html
  - molecule
  - pyproject.toml
  - requirements
  - site.yml
  - tests
  - tools
