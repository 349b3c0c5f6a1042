"""Each service's code bundle, laid out as the kubelet would mount it."""

import shutil
import site
import subprocess
import sys

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.names import gpu_label
from ansible_collections.metalwake.k8s.plugins.module_utils.power.config import PowerConfig, WakeOnLan
from ansible_collections.metalwake.k8s.plugins.plugin_utils.bundles import build
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.autoscaler import planning
from ansible_collections.metalwake.k8s.plugins.plugin_utils.components.registry import COMPONENTS
from lab.host import CHECKOUT, write
from lab.samples import make_gpu, make_mac
from tests.support import make_machine, make_site, role_settings

SERVICES = ("autoscaler", "exporter", "gpu-health")
CHILD = f"{build.PACKAGE}.services.nvml.child"
DRIVERS = [f"{build.PACKAGE}.plugins.module_utils.power.drivers.{name}" for name in ("ssh", "ipmi", "redfish")]
IMPORT_ALL = """
import importlib, sys
bundle, libraries, *modules = sys.argv[1:]
sys.path += [bundle, libraries]
for name in modules:
    print(importlib.import_module(name).__file__)
"""


@pytest.mark.parametrize(
    ("role", "settings", "started", "loaded_later"),
    [("autoscaler", {}, 1, DRIVERS), ("gpu_exporter", {}, 2, [CHILD]), ("gpu_health", {"taint": True}, 2, [CHILD])],
)
def test_the_bundle_alone_has_all_that_its_pods_run(tmp_path, monkeypatch, role, settings, started, loaded_later):
    monkeypatch.setattr(planning, "enrolled", lambda site: {"gpu1": PowerConfig([WakeOnLan(make_mac(1))])})
    gpu = make_machine("gpu1", gpus=[make_gpu()], labels={gpu_label("nvidia"): "true"})
    objects = COMPONENTS[role].plan(make_site([make_machine("base"), gpu]), role_settings(role, **settings)).objects
    [bundle] = [obj for obj in objects if obj.get("immutable")]
    modules = []
    for pod in (obj["spec"]["template"]["spec"] for obj in objects if obj["kind"] in ("DaemonSet", "Deployment")):
        modules += [one["command"][-1] for one in pod["containers"] if "-m" in one["command"]]
        for volume in (one["configMap"] for one in pod["volumes"] if one["name"] == "code"):
            assert volume["name"] == bundle["metadata"]["name"]
            for item in volume["items"]:
                write(tmp_path / item["path"], bundle["data"][item["key"]])
    assert len(modules) == started
    assert {"bootstrap.py", "requirements.txt"} <= {path.name for path in tmp_path.iterdir()}

    # Without `site`, Python does not read the .pth file that makes the checkout importable.
    python = [sys.executable, "-I", "-S", "-c", IMPORT_ALL, tmp_path, *site.getsitepackages()[:1]]
    run = subprocess.run([*python, *modules, *loaded_later], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    assert [line.startswith(str(tmp_path)) for line in run.stdout.splitlines()] == [True] * len(modules + loaded_later)


@pytest.mark.parametrize(
    ("service", "strangers"),
    [
        ("exporter", ["power", "autoscaler", "gpu_health", "cluster"]),
        ("gpu-health", ["power", "autoscaler", "exporter"]),
        ("autoscaler", ["nvml", "exporter", "object_set"]),
    ],
)
def test_a_bundle_holds_nothing_of_the_other_services(service, strangers):
    bundle, _volume = build.build_bundle(service)
    assert [key for key in bundle["data"] if set(key.split(".")) & set(strangers)] == []


def test_a_change_renames_only_the_bundles_that_hold_it(tmp_path, monkeypatch):
    def names():
        return [build.build_bundle(service)[0]["metadata"]["name"] for service in SERVICES]

    before = names()
    for folder in ("services", "plugins/module_utils"):
        shutil.copytree(CHECKOUT / folder, tmp_path / folder)
    monkeypatch.setattr(build, "COLLECTION_ROOT", tmp_path)
    assert names() == before
    with (tmp_path / "services/nvml/child.py").open("a") as child:
        child.write("# A change.\n")
    assert [old == new for old, new in zip(before, names(), strict=True)] == [True, False, False]
