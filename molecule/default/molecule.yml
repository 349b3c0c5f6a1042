---
# The lab is this scenario's platform: python -m lab session -- molecule test
prerun: false
ansible:
  cfg:
    defaults:
      collections_path: ${MOLECULE_PROJECT_DIRECTORY}/collections
      interpreter_python: auto_silent
      callback_result_format: yaml
      display_skipped_hosts: false
      host_key_checking: true
    connection:
      pipelining: true
  executor:
    args:
      ansible_playbook:
        - --inventory=${METALWAKE_LAB_DIR}/inventory.yml
  playbooks:
    converge: ../../site.yml
scenario:
  test_sequence:
    - create
    - prepare
    - converge
    - idempotence
    - verify
    - side_effect
    - idempotence
