"""The lab, with Metalwake installed."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager

from ansible_collections.metalwake.k8s.plugins.module_utils.names import KEEP_AWAKE_ANNOTATION
from lab.client import Lab
from lab.layout import SLEEPERS
from lab.playbooks import IMPATIENT, play
from lab.scene import Scene
from lab.site import require_inside


@functools.cache
def installed() -> Lab:
    lab = Lab()
    require_inside(lab.state)
    with all_awake(lab):
        play(*IMPATIENT)
    return lab


@contextmanager
def all_awake(lab: Lab) -> Iterator[None]:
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
def all_asleep(lab: Lab) -> Iterator[Scene]:
    scene = Scene(lab)
    scene.all_asleep()
    try:
        yield scene
    finally:
        lab.start_api()
        scene.clear()
