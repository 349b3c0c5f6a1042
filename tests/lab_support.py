from lab.playbooks import *  # noqa: F403
