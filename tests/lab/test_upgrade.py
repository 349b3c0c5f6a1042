"""site.yml over an installation of the release, with machines in the states that an upgrade could disturb."""

import json
import os
import re
import urllib.request
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.names import POWER_STATE_ANNOTATION
from ansible_collections.metalwake.k8s.plugins.plugin_utils.images import NEWEST_MINOR, default_images
from lab import release
from lab.layout import SITE_ADDRESS, SLEEPERS
from lab.playbooks import IMPATIENT, changed_tasks, play
from lab.scene import INTEL, NVIDIA, Scene

TUN_IMAGE = default_images(NEWEST_MINOR)["generic-device-plugin"]
# The waking machine must still be waking when the upgrade is over.
OPTIONS = (*IMPATIENT, "-e", "autoscaler_boot_timeout=900")

pytestmark = [pytest.mark.slow, pytest.mark.scale_down, pytest.mark.timeout(1500)]


@pytest.fixture
def released():
    """Plays a playbook of the release, whose pods install their own wheels from an index of their own."""
    tree = release.tree()
    environment = {**os.environ, "ANSIBLE_COLLECTIONS_PATH": str(tree / "collections")}
    handler = partial(SimpleHTTPRequestHandler, directory=str(release.wheel_index()))
    with ThreadingHTTPServer((SITE_ADDRESS, 0), handler) as index:
        Thread(target=index.serve_forever, daemon=True).start()
        wheels = ("-e", f"metalwake_pip_index_url=http://{SITE_ADDRESS}:{index.server_port}/")
        yield lambda *arguments, **options: play(*arguments, *wheels, cwd=tree, env=environment, **options)
        index.shutdown()


def stored(scene, name):
    return json.loads(scene.node(name)["metadata"]["annotations"][POWER_STATE_ANNOTATION])


def counters(lab):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{lab.machine('base1').address}:8087/metrics", timeout=30) as page:
        lasting = r"^(metalwake_machine_(?:wakes|asleep_seconds|energy_saved_joules|boot_seconds)\S*) (\S+)$"
        return {name: float(value) for name, value in re.findall(lasting, page.read().decode(), re.MULTILINE)}


def test_an_upgrade_wakes_strands_and_powers_off_nothing_and_keeps_the_counters(lab, released, request):
    scene = Scene(lab)
    request.addfinalizer(scene.clear)
    waking, by_hand, asleep = map(lab.machine, ("gpu1", "gpu2", "intel1"))
    play(playbook="playbooks/uninstall.yml")
    # The lab has only today's images.
    released(*OPTIONS, "-e", f"tun_plugin_image={TUN_IMAGE}")
    scene.all_asleep()
    for pod in [scene.pod(limits) for limits in (NVIDIA, NVIDIA, INTEL)]:
        scene.running_on(pod)
    scene.clear()
    scene.all_asleep()
    released("-e", "target=gpu2", playbook="playbooks/shutdown.yml")
    waking.drop_packets(10_000)
    pod = scene.pod(NVIDIA)
    states = ["waking", "shut-down", "asleep"]
    scene.until(lambda: [stored(scene, name)["phase"] for name in SLEEPERS] == states)
    assert {stored(scene, name)["version"] for name in SLEEPERS} == {1}
    before, packets = counters(lab), (by_hand.magic_packets, asleep.magic_packets)
    base_boots = lab.machine("base1").boots

    play(*OPTIONS)

    scene.until(lambda: {stored(scene, name)["version"] for name in SLEEPERS} == {2})
    assert changed_tasks(play(*OPTIONS)) == []
    assert [stored(scene, name)["phase"] for name in SLEEPERS] == states
    assert (scene.boots(), by_hand.magic_packets, asleep.magic_packets) == ([], *packets)
    assert (lab.machine("base1").is_on, lab.machine("base1").boots) == (True, base_boots)
    after = counters(lab)
    assert (len(before), min(before.values()) > 0) == (4 * len(SLEEPERS), True)
    for name, value in before.items():
        grows = "intel1" in name and ("asleep" in name or "energy" in name)
        assert after[name] > value if grows else after[name] == value, name

    waking.drop_packets(0)
    assert [scene.running_on(pod)] == scene.boots() == ["gpu1"]
    assert scene.running_on(scene.pod(INTEL)) == "intel1"
    play("-e", "target=gpu2", playbook="playbooks/wake.yml")
    assert scene.running_on(scene.pod(NVIDIA)) == "gpu2"
