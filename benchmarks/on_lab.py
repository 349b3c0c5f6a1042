"""The lab, with Metalwake installed."""

import functools
from contextlib import contextmanager

from ansible_collections.metalwake.k8s.plugins.module_utils.names import KEEP_AWAKE_ANNOTATION
from lab.client import Lab
from lab.site import require_inside
from tests.lab.test_autoscaler import SLEEPERS, Scene
from tests.lab_support import IMPATIENT, play


@functools.cache
def installed():
    lab = Lab()
    require_inside(lab.state)
    with all_awake(lab):
        play(*IMPATIENT)
    return lab


@contextmanager
def all_awake(lab):
    lab.kubectl("annotate", "--overwrite", "node", *SLEEPERS, f"{KEEP_AWAKE_ANNOTATION}=true")
    try:
        for machine in map(lab.machine, SLEEPERS):
            if not machine.is_on:
                machine.press_power_button()
        lab.wait_ready()
        yield
    finally:
        lab.kubectl("annotate", "node", *SLEEPERS, f"{KEEP_AWAKE_ANNOTATION}-")


@contextmanager
def all_asleep(lab):
    scene = Scene(lab)
    scene.all_asleep()
    try:
        yield scene
    finally:
        lab.start_api()
        scene.clear()
