"""Finding cards and reading their sensors, on stand-in files."""

import errno
import os
import shutil
import threading
from dataclasses import replace

import pytest

from ansible_collections.metalwake.k8s.services.drm import files
from ansible_collections.metalwake.k8s.services.drm.backend import DrmBackend
from ansible_collections.metalwake.k8s.services.gpus.readings import (
    Gpu,
    GpuMemory,
    GpuState,
    MemoryRegion,
    PcieErrors,
    Temperature,
)
from lab.host import eventually
from lab.stand_ins.drm import ARC_I915, ARC_XE, GIB, HWMON, INTEL_INTEGRATED, RADEON, aer, ras


def backend_on(host, timeout=30):
    return DrmBackend(15, timeout, host.root)


def read(host):
    (gpu,) = backend_on(host).collect(0).gpus
    return gpu


def test_an_amd_card(host):
    card = host.plug(RADEON)
    card.set({"ras/umc_err_count": ras(1, 20) + "\nde: 7", "ras/gfx_err_count": ras(2, 30)})
    card.set({"aer_dev_correctable": aer("COR", 5)})
    gpu = read(host)
    assert (gpu.identity.vendor, gpu.identity.name, gpu.identity.pci_address) == ("amd", "AMD GPU 73bf", card.address)
    assert gpu == Gpu(
        gpu.identity,
        temperature=52,
        temperature_limit=100,
        memory_temperature=58,
        memory_temperature_limit=100,
        other_temperatures=(Temperature("hotspot", 61, 110),),
        utilization=37,
        memory_utilization=12,
        memory=GpuMemory(16 * GIB, 2 * GIB, 14 * GIB),
        memory_regions=(MemoryRegion("system", GIB // 4, 8 * GIB),),
        power_watts=95,
        power_limit_watts=255,
        graphics_clock_mhz=2100,
        memory_clock_mhz=1000,
        fan_rpm=1100,
        ecc_corrected=50,
        ecc_uncorrected=3,
        pcie_errors=PcieErrors(5, 0, 0),
        suspended=False,
        aliases=card.nodes,
    )


def test_an_integrated_intel_gpu_has_no_zeros_for_the_sensors_that_it_lacks(host):
    card = host.plug(INTEL_INTEGRATED)
    gpu = read(host)
    assert gpu == Gpu(gpu.identity, graphics_clock_mhz=1450, idle_seconds=90, suspended=False, aliases=card.nodes)


@pytest.mark.parametrize(
    ("model", "joules", "expected"), [(ARC_I915, 5000, (48, None, 55, 1450)), (ARC_XE, 9000, (55, 60, 190, 2400))]
)
def test_an_intel_cards_power_comes_from_its_energy(host, model, joules, expected):
    card, backend = host.plug(model), backend_on(host)

    def at(now, energy):
        card.set_hwmon(energy1_input=energy * 10**6)
        return backend.collect(now).gpus[0]

    first = at(0, joules)
    assert (first.temperature, first.memory_temperature, first.power_limit_watts, first.graphics_clock_mhz) == expected
    assert (first.energy_joules, first.power_watts) == (joules, None)
    assert at(10, joules + 420).power_watts == 42
    assert at(20, 7).power_watts is None
    assert at(30, 107).power_watts == 10


def test_a_channel_that_the_board_has_not_wired_hides_no_other(host):
    host.plug(ARC_XE).set_hwmon(energy1_input=0, fan1_input=0, fan2_input=640, fan3_input=0)
    gpu = read(host)
    assert (gpu.energy_joules, gpu.fan_rpm) == (6000, 640)


@pytest.mark.parametrize(
    ("name", "excuse", "reading"),
    [
        ("gpu_busy_percent", 65535, "utilization"),
        ("gpu_busy_percent", "", "utilization"),
        (f"{HWMON}/temp3_input", 0, "memory_temperature"),
        (f"{HWMON}/temp3_input", 511000, "memory_temperature"),
        (f"{HWMON}/temp1_crit", -273150, "temperature_limit"),
        (f"{HWMON}/power1_average", "N/A", "power_watts"),
        (f"{HWMON}/power1_cap", 0, "power_limit_watts"),
        ("ras/umc_err_count", "Query currently inaccessible", "ecc_corrected"),
    ],
)
def test_an_excuse_is_no_reading(host, name, excuse, reading):
    host.plug(RADEON).set({name: excuse})
    gpu = read(host)
    assert (getattr(gpu, reading), gpu.fan_rpm) == (None, 1100)


def test_sensors_that_refuse_for_a_while_are_absent_and_then_come_back(host, monkeypatch):
    host.plug(RADEON)
    backend, read_bytes = backend_on(host), files.read_bytes

    def in_reset(path):
        if "hwmon" in path or "busy" in path:
            raise OSError(errno.EBUSY, "busy")
        return read_bytes(path)

    backend.collect(0)
    with monkeypatch.context() as patch:
        patch.setattr(files, "read_bytes", in_reset)
        (gpu,) = backend.collect(15).gpus
    assert (gpu.state, gpu.temperature, gpu.utilization) == (GpuState.OK, None, None)
    assert backend.collect(30).gpus[0].temperature == 52


def test_constants_and_missing_files_are_asked_for_once(host, reads):
    host.plug(ARC_XE)
    backend = backend_on(host)
    backend.collect(0)
    backend.collect(15)
    reads.clear()
    backend.collect(30)
    assert [path for path in reads if not os.access(path, os.R_OK)] == []
    assert [path for path in reads if path.endswith(("_crit", "_label", "uevent", "name"))] == []
    assert any(path.endswith("temp2_input") for path in reads)


def test_cards_that_come_go_and_are_bound_anew(host):
    first, backend = host.plug(RADEON), backend_on(host)

    def seen():
        return [(gpu.state, gpu.temperature) for gpu in backend.collect(0).gpus]

    assert seen() == seen() == [(GpuState.OK, 52)]
    second = host.plug(ARC_XE)
    first.unplug()
    assert seen() == seen() == [(GpuState.MISSING, None), (GpuState.OK, 55)]
    (second.folder / HWMON).rename(second.folder / "hwmon/hwmon9")
    first.plug()
    assert seen() == [(GpuState.OK, 52), (GpuState.OK, 55)]


def test_a_card_that_never_answers_hides_no_other_and_holds_one_thread(host):
    sensor = host.plug(RADEON).folder / "gpu_busy_percent"
    host.plug(ARC_XE)
    sensor.unlink()
    os.mkfifo(sensor)
    backend = backend_on(host, timeout=0.2)

    def states():
        return [gpu.state for gpu in backend.collect(0).gpus]

    for _collection in range(3):
        eventually(lambda: states() == [GpuState.STUCK, GpuState.OK])
    assert [thread.name for thread in threading.enumerate()].count(host.cards[0].address) == 1
    with sensor.open("w"):
        host.cards[0].plug()
    eventually(lambda: states() == [GpuState.OK] * 2)


@pytest.mark.parametrize("model", [RADEON, ARC_I915, ARC_XE])
def test_a_copy_without_links_whose_files_tar_has_padded(host, tmp_path, model):
    card = host.plug(model)
    card.set({"uevent": f"DRIVER={model.driver}\nPCI_SLOT_NAME={card.address}", "product_name": ""})
    copy, links = tmp_path / "copy/sys/class/drm/card0", shutil.ignore_patterns("device", "driver", "subsystem", "drm")
    shutil.copytree(card.folder / "drm/card0", copy, ignore=links)
    shutil.copytree(card.folder, copy / "device", ignore=links)
    shutil.copy(card.folder / "device", copy / "device")
    for path in filter(os.path.isfile, copy.rglob("*")):
        path.chmod(0o644)
        os.truncate(path, 4096)
    (copied,), original = DrmBackend(15, 30, tmp_path / "copy").collect(0).gpus, read(host)
    assert copied == replace(original, aliases=("card0",))


@pytest.mark.parametrize("model", [RADEON, ARC_I915, ARC_XE])
@pytest.mark.parametrize("as_text", [False, True])
def test_a_copy_that_has_lost_its_links_or_holds_them_as_text(host, model, as_text):
    host.plug(model)
    original = read(host)
    for link in [path for path in host.root.rglob("*") if path.is_symlink()]:
        target = link.readlink()
        link.unlink()
        if as_text:
            link.write_text(str(target))
    assert read(host) == original
