---
argument_specs:
  main:
    short_description: Label Nodes by their hardware, and remember it
    description:
      - Sets the labels that the other roles select nodes by, and removes those that no longer hold.
      - Keeps each machine's facts in the cluster, for runs and wakes while it is off.
    options:
      discovery_enabled:
        description: >-
          Switching it off removes the labels and the remembered facts. The other roles then follow labels that you set.
        type: bool
        default: true
      discovery_labels:
        description: >-
          Labels of your own, each with a JMESPath expression over C(metalwake_hardware). Text or a number becomes the
          label's value, and any other true result C(true). A false or empty result leaves the label off.
        type: dict
        default: {}
