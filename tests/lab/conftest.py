"""These tests need the full lab: `python -m lab up`, then `python -m lab run -- pytest tests/lab`."""

import pytest

from lab import scale_down
from lab.client import Lab
from lab.layout import MACHINES
from lab.site import require_inside


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """A hook and not a fixture, so that it comes before the fixtures of every scope."""
    lab = Lab()
    require_inside(lab.state)
    if item.get_closest_marker("scale_down"):
        scale_down.allow(lab)
    else:
        scale_down.forbid(lab)


@pytest.fixture(scope="session", autouse=True)
def running_lab():
    """Stops every test here outside the site, where its packets and SSH calls would reach a real network."""
    lab = Lab()
    require_inside(lab.state)
    return lab


@pytest.fixture
def lab(running_lab):
    """The lab as the last test left it, less the faults that were set up. Machines may be off: see `awake`."""
    yield running_lab
    running_lab.start_api()
    for spec in MACHINES:
        machine = running_lab.machine(spec.name)
        machine.drop_packets(0)
        machine.fail_to_boot(False)
        if "nvidia" in spec.gpu_vendors:
            machine.reset_nvml()
        for vendor in set(spec.gpu_vendors) - {"nvidia"}:
            machine.card(vendor).plug()


@pytest.fixture
def awake(lab):
    """`awake("gpu1")` is that machine, on and Ready."""

    def switch_on(name):
        machine = lab.machine(name)
        if not machine.is_on:
            machine.press_power_button()
        lab.wait_ready(name)
        return machine

    return switch_on
