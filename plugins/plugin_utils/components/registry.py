"""Every component, by its role's name.

Importing this must need none of the libraries in meta/requirements.txt. Ansible imports it once a run, before any task
could report a missing one, so a component imports those inside the function that uses them.
"""

from __future__ import annotations

from typing import Any

from ..component import Component
from . import (
    amd_gpu_plugin,
    autoscaler,
    descheduler,
    discovery,
    gpu_exporter,
    gpu_health,
    intel_gpu_plugin,
    metalwake,
    nvidia_gpu_plugin,
    power,
    tun_plugin,
)

_IN_INSTALL_ORDER: tuple[Component[Any], ...] = (
    metalwake.COMPONENT,
    discovery.COMPONENT,
    tun_plugin.COMPONENT,
    intel_gpu_plugin.COMPONENT,
    nvidia_gpu_plugin.COMPONENT,
    amd_gpu_plugin.COMPONENT,
    descheduler.COMPONENT,
    gpu_exporter.COMPONENT,
    gpu_health.COMPONENT,
    power.COMPONENT,
    autoscaler.COMPONENT,
)
COMPONENTS = {component.settings.role: component for component in _IN_INSTALL_ORDER}
