"""A daemon that NVIDIA's runtime refuses to start: the init container leaves the cause, and the detector tells it."""

import sys

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.gpu_health.conditions import UNAVAILABLE
from ansible_collections.metalwake.k8s.services.gpu_health import host_driver
from ansible_collections.metalwake.k8s.services.gpu_health.monitor import Health
from tests.nvml_support import HostFiles
from tests.unit.gpu_health.test_verdict_files import read, write


@pytest.fixture
def check(tmp_path, monkeypatch):
    (tmp_path / "sys/bus/pci/drivers").mkdir(parents=True)

    def run(seconds_ago=100):
        host = [f"--host-usr={tmp_path / 'usr'}", f"--sys={tmp_path / 'sys'}"]
        monkeypatch.setattr(sys, "argv", ["", *host, f"--verdict-dir={tmp_path}"])
        monkeypatch.setattr(host_driver, "_GRACE_SECONDS", 60 - seconds_ago)
        host_driver.main()
        return tmp_path / UNAVAILABLE.type

    return run


@pytest.mark.parametrize("scope", [(), ("gpu-nodes-only",)])
def test_the_only_gpu_is_missing_after_a_boot(check, scope):
    assert read("condition", check(seconds_ago=0), 300, *scope)[0] == 2
    status, message = read("condition", check(), 300, *scope)
    assert (status, message) == (1, "Check the driver, or reboot. No GPU is bound to the NVIDIA driver")
    assert read("stale", check(), 10**6, *scope) == (status, message)


@pytest.mark.parametrize("folder", ["lib", "lib64", "lib/aarch64-linux-gnu", "lib/x86_64-linux-gnu/nvidia/current"])
def test_a_mismatch_on_each_distribution(tmp_path, check, folder):
    host = HostFiles(tmp_path, folder)
    assert read("condition", check())[0] == 2
    host.install("580.95.05")
    status, message = read("condition", check())
    assert status == 1
    assert "version 580.82.07 is loaded, but 580.95.05 is installed" in message


def test_another_branch_of_the_driver_beside_the_loaded_one_is_no_mismatch(tmp_path, check):
    HostFiles(tmp_path, "lib/x86_64-linux-gnu/nvidia/tesla-580")
    other = tmp_path / "usr/lib/x86_64-linux-gnu/nvidia/current"
    other.mkdir()
    (other / "libnvidia-ml.so.1").symlink_to("libnvidia-ml.so.550.163.01")
    assert read("condition", check())[0] == 2


def test_what_cannot_be_seen_is_no_fault(tmp_path, check):
    (tmp_path / "sys/bus/pci/drivers").rmdir()
    assert read("condition", check())[0] == 2


def test_a_daemon_that_reports_has_the_last_word(tmp_path, check):
    path = check()
    write(tmp_path, Health.HEALTHY, 3600)
    assert read("condition", path)[0] == read("stale", path)[0] == 0
    write(tmp_path, Health.HEALTHY, -2)
    assert read("condition", path)[0] == 1
