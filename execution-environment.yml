---
# ansible-builder build --tag registry.example.org/metalwake-ee:0.1.0
# It holds the libraries alone. AWX gets the collection from the project's checkout.
version: 3
images:
  base_image:
    name: quay.io/centos/centos:stream9
dependencies:
  python_interpreter:
    package_system: python3.12
    python_path: /usr/bin/python3.12
  ansible_core:
    package_pip: ansible-core>=2.19
  ansible_runner:
    package_pip: ansible-runner
  python: meta/requirements.txt
  system:
    - openssh-clients
    - sshpass
