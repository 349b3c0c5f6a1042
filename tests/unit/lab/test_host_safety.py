"""The lab runs as root, so it must know what is its own."""

import os

import pytest

from lab import cgroups, packages, site
from lab.cache import cached
from lab.errors import LabError, Unavailable
from lab.host import write
from lab.state import State


@pytest.fixture
def state(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    return State(tmp_path_factory.mktemp("s"))


def test_down_leaves_a_folder_that_is_not_a_labs(state):
    thesis = write(state.directory / "thesis.txt", "mine")
    with pytest.raises(LabError, match="not a lab's"):
        site.down(state)
    assert thesis.exists()


def test_a_process_that_took_over_a_dead_labs_id_is_not_the_lab(state):
    write(state.site_process, f"{os.getpid()} 1")
    assert site.site_pid(state) is None


@pytest.mark.parametrize("name", ["x" * 61, "my lab", "a,b"])
def test_a_folder_that_sockets_or_mounts_cannot_use_is_refused(tmp_path_factory, name):
    with pytest.raises(LabError, match="Choose another"):
        State(tmp_path_factory.getbasetemp() / name)


def test_without_root_a_missing_package_is_unavailable(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    with pytest.raises(Unavailable, match="metalwake-absent"):
        packages.require("metalwake-absent")


def test_the_cache_rebuilds_when_a_file_in_the_recipe_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    builds = []
    for text in ("one", "one", "two"):
        cached("thing", [write(tmp_path / "source", text)], builds.append)
    assert len(builds) == len(set(builds)) == 2


def test_on_cgroup_v1_the_lab_stays_below_its_caller_in_mounted_hierarchies(tmp_path):
    for folder in ("memory/job", "cpu,cpuacct", "systemd", "unified"):
        (tmp_path / folder).mkdir(parents=True)
    membership = write(tmp_path / "own", "4:rdma:/\n3:memory:/job\n2:cpu,cpuacct:/\n1:name=systemd:/\n0::/\n")
    assert cgroups.hierarchies(tmp_path, membership) == [
        cgroups.Hierarchy("memory", "memory", tmp_path / "memory/job"),
        cgroups.Hierarchy("cpu,cpuacct", "cpu,cpuacct", tmp_path / "cpu,cpuacct"),
        cgroups.Hierarchy("systemd", "name=systemd", tmp_path / "systemd"),
        cgroups.Hierarchy("unified", "", tmp_path / "unified"),
    ]


def test_on_cgroup_v2_the_lab_goes_where_controllers_are_already_on(tmp_path):
    write(tmp_path / "cgroup.controllers", "cpu memory pids")
    for group, controllers in {".": "cpu memory pids", "user": "memory pids", "user/session": ""}.items():
        write(tmp_path / group / "cgroup.subtree_control", controllers)
    membership = write(tmp_path / "own", "0::/user/session\n")
    assert cgroups.hierarchies(tmp_path, membership) == [cgroups.Hierarchy(".", "", tmp_path)]

    write(tmp_path / "cgroup.subtree_control", "memory pids")
    with pytest.raises(Unavailable, match=r"echo \+cpu"):
        cgroups.hierarchies(tmp_path, membership)
