---
# Job templates and surveys, for `awx import --conf.format yaml < job-templates.yml`.
# They expect a project and an inventory named Metalwake in the organization Default.
job_templates:
  - name: Metalwake site
    description: Find the hardware and install everything.
    playbook: site.yml
    natural_key: {name: Metalwake site, organization: &organization {name: Default, type: organization}, type: job_template}
    project: &project {name: Metalwake, organization: *organization, type: project}
    inventory: &inventory {name: Metalwake, organization: *organization, type: inventory}
    ask_job_type_on_launch: true
    ask_diff_mode_on_launch: true
    ask_tags_on_launch: true
    survey_enabled: true
    related:
      survey_spec:
        name: site
        description: ""
        spec:
          - variable: metalwake_wake_sleepers
            question_name: Wake sleeping machines to configure them too?
            type: multiplechoice
            required: true
            choices: ["false", "true"]
            default: "false"

  - name: Metalwake wake
    description: Power machines on.
    playbook: playbooks/wake.yml
    natural_key: {name: Metalwake wake, organization: *organization, type: job_template}
    project: *project
    inventory: *inventory
    survey_enabled: true
    related:
      survey_spec:
        name: wake
        description: ""
        spec:
          - variable: target
            question_name: Which hosts or groups? Empty means all that may sleep.
            type: text
            required: false
          - variable: wake_wait
            question_name: Wait for what?
            type: multiplechoice
            required: true
            choices: [ready, ssh, none]
            default: ready

  - name: Metalwake shutdown
    description: Drain machines and power them off until they are woken.
    playbook: playbooks/shutdown.yml
    natural_key: {name: Metalwake shutdown, organization: *organization, type: job_template}
    project: *project
    inventory: *inventory
    survey_enabled: true
    related:
      survey_spec:
        name: shutdown
        description: ""
        spec:
          - variable: target
            question_name: Which hosts or groups?
            type: text
            required: true
          - variable: shutdown_drain_timeout
            question_name: Seconds that the drain may take
            type: integer
            required: true
            default: 300
            min: 1
            max: 86400

  - name: Metalwake maintain
    description: Patch or reboot machines one at a time, asleep or awake.
    playbook: playbooks/maintain.yml
    natural_key: {name: Metalwake maintain, organization: *organization, type: job_template}
    project: *project
    inventory: *inventory
    ask_job_type_on_launch: true
    survey_enabled: true
    related:
      survey_spec:
        name: maintain
        description: ""
        spec:
          - variable: target
            question_name: Which hosts or groups?
            type: text
            required: true
          - variable: maintain_tasks
            question_name: Which file of tasks in the project? Empty means a rolling reboot.
            type: text
            required: false
          - variable: maintain_take_over
            question_name: Take machines that a cancelled job has left locked?
            type: multiplechoice
            required: true
            choices: ["false", "true"]
            default: "false"
          - variable: maintain_hand_back
            question_name: Only hand back machines whose maintenance did not finish?
            type: multiplechoice
            required: true
            choices: ["false", "true"]
            default: "false"

  - name: Metalwake status
    description: Show power state, GPUs and health.
    playbook: playbooks/status.yml
    natural_key: {name: Metalwake status, organization: *organization, type: job_template}
    project: *project
    inventory: *inventory
