"""Use by engine and by process, and which files are read while a card sleeps or is about to."""

import os
import stat
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.metalwake.k8s.services.drm.backend import DrmBackend
from ansible_collections.metalwake.k8s.services.drm.descriptors import scan
from ansible_collections.metalwake.k8s.services.drm.fdinfo import parse
from ansible_collections.metalwake.k8s.services.gpus.readings import Engine, GpuProcess, MemoryRegion
from lab.stand_ins.drm import ARC_I915, ARC_XE, GIB, INTEL_INTEGRATED, RADEON, full_fdinfo

MIB = 2**20


@pytest.fixture
def collect(host):
    backend = DrmBackend(15, 30, host.root, scan=partial(scan, f"{host.root}/proc"))
    return lambda now: backend.collect(now).gpus


def busy(engine, seconds):
    return f"engine-{engine}: {int(seconds * 1e9)} ns"


def shares(owner):
    return {name: engine.utilization for name, engine in owner.engines.items()}


def test_a_transcode_shows_on_the_video_engines_divided_by_their_number(host, collect):
    card, ffmpeg = host.plug(INTEL_INTEGRATED), host.start(7)
    fixed = ("engine-capacity-video: 2", busy("copy", 0), "total-system0: 9 MiB", "resident-system0: 2048 KiB")
    ffmpeg.use(card, 1, *fixed, busy("video", 100), busy("render", 1))
    assert collect(0)[0].utilization is None
    ffmpeg.use(card, 1, *fixed, busy("video", 112), busy("render", 2))
    (gpu,) = collect(10)
    assert shares(gpu) == {"render": 10, "copy": 0, "video": 60, "video_enhance": 0}
    assert (gpu.utilization, gpu.memory_regions) == (60, (MemoryRegion("system", 2 * MIB),))
    assert gpu.processes == (GpuProcess(7, None, 2 * MIB, {"video": Engine(60, 56), "render": Engine(10, 2)}),)


def test_xe_counts_cycles_against_its_own_clock(host, collect):
    card, job = host.plug(ARC_XE), host.start(7)
    for now, cycles, clock in ((0, 500, 10_000), (10, 2500, 12_000)):
        counters = (f"cycles-ccs: {cycles}", f"total-cycles-ccs: {clock}", "engine-capacity-ccs: 4")
        job.use(card, 1, *counters, "resident-vram0: 3 MiB", "resident-gtt: 4096", "resident-stolen: 1 MiB")
        (gpu,) = collect(now)
    assert gpu.processes == (GpuProcess(7, 3 * MIB, 4096, {"compute": Engine(25, 2.5)}),)


def test_a_client_counts_once_however_it_is_shared_and_not_for_the_login_manager(host, collect):
    first, second = host.plug(ARC_I915), host.plug(ARC_I915)
    logind, desktop, child = host.start(5, command="systemd-logind"), host.start(7), host.start(8)
    for now in (0, 10):
        lines = ("resident-local0: 1 MiB", busy("render", now / 2))
        for process, descriptor in ((logind, 100), (desktop, 100), (desktop, 101), (child, 100)):
            process.use(first, 1, *lines, descriptor=descriptor)
        child.use(second, 1, *lines, descriptor=101)
        gpus = collect(now)
    assert [(gpu.utilization, [(one.pid, one.memory_bytes) for one in gpu.processes]) for gpu in gpus] == [
        (50, [(7, MIB)]),
        (50, [(8, MIB)]),
    ]


def test_the_cards_time_never_falls_when_a_counter_dips_or_a_client_leaves(host, collect):
    card, seen = host.plug(ARC_I915), []
    collect(0)
    job = host.start(7)
    for now, seconds in ((10, 4), (20, 3), (30, 6)):
        job.use(card, 1, busy("render", seconds))
        seen.append(collect(now)[0].engines["render"])
    job.end()
    assert [*seen, collect(40)[0].engines["render"]] == [Engine(40, 4), Engine(0, 4), Engine(20, 6), Engine(0, 6)]


def test_amds_two_names_for_memory_and_rocms_count_of_it_are_not_added(host, collect):
    first, second, job = host.plug(RADEON), host.plug(RADEON), host.start(7)
    job.use(first, 1, "resident-vram: 2 MiB", "memory-vram: 2048 KiB", "memory-gtt: 4 KiB")
    assert collect(0)[0].processes == (GpuProcess(7, 2 * MIB, 4096),)
    first.compute(7, GIB, compute_units=60)
    second.compute(7, 0)
    used, unused = collect(10)
    assert (used.processes, unused.processes) == ((GpuProcess(7, GIB, 4096, compute_units=60),), ())
    assert used.utilization == 37


def test_a_kernel_whose_fdinfo_has_no_figures_gives_no_utilization(host, collect):
    card, job = host.plug(INTEL_INTEGRATED), host.start(7)
    job.use(card, 1)
    (job.folder / "fdinfo/100").unlink()
    (job.folder / "fdinfo/100").write_text("pos:\t0\nflags:\t02100002\n")
    collect(0)
    (gpu,) = collect(10)
    assert (gpu.utilization, gpu.engines, gpu.processes) == (None, {}, (GpuProcess(7, None),))


def test_without_the_right_to_see_every_process_the_card_is_not_called_idle(host, collect, monkeypatch):
    def denied(path):
        raise PermissionError(path)

    host.start(7).use(host.plug(INTEL_INTEGRATED), 1, busy("video", 1))
    collect(0)
    collect(5)
    monkeypatch.setattr(os, "readlink", denied)
    (gpu,) = collect(10)
    assert (gpu.utilization, gpu.engines, gpu.processes) == (None, {}, None)


def test_amdgpus_format_before_linux_5_19():
    client = parse("pos:\t0\npdev:\t0000:41:00.0\npasid:\t32770\nvram mem:\t8 kB\ngtt mem:\t4 kB\ngfx0:\t1.50%\n")
    assert client == ("", "0000:41:00.0", "32770", 8192, 4096, {})


_KEYS = st.sampled_from(["engine-", "engine-capacity-", "cycles-", "total-cycles-", "resident-vram", "client-id"])


@given(st.lists(st.tuples(_KEYS, st.sampled_from(["", "a"]), st.text("0123456789-² KiB", max_size=30))))
def test_no_damaged_line_gives_a_figure_that_cannot_be_used(lines):
    client = parse("\n".join(f"drm-{key}{name}:\t{value}" for key, name, value in lines))
    assert all(counter.busy >= 0 and counter.capacity > 0 for counter in client.counters.values())
    assert (client.vram or 0) >= 0


def touches(path, model):
    """Whether reading it may wake the card, or restart its autosuspend timer."""
    harmless = (
        "/power/runtime_status",
        "/power/control",
        "/power/autosuspend",
        "/mem_info_",
        "/aer_dev_",
        "/topology/",
    )
    harmless += ("/vram_", "/uevent", "/product_name", *(() if model is ARC_XE else ("/fdinfo/",)))
    return not any(part in path for part in harmless) and not path.endswith(("/device", "/comm", ":00.0"))


@pytest.mark.parametrize("model", [RADEON, ARC_I915, ARC_XE])
def test_a_suspended_card_is_idle_and_is_not_woken(host, collect, reads, model):
    card = host.plug(model)
    host.start(7).use(card, 1, *full_fdinfo(model, 1))
    card.compute(7, GIB, compute_units=1)
    for now in (0, 100):
        card.suspend()
        reads.clear()
        (gpu,) = collect(now)
        assert [path for path in reads if touches(path, model)] == []
        assert (gpu.suspended, gpu.utilization, gpu.temperature, gpu.power_watts) == (True, 0, None, None)
        assert [process.pid for process in gpu.processes] == [7]
        card.suspend(False)
        assert collect(now + 15)[0].temperature


def test_a_suspended_card_of_a_vendor_that_is_left_out_is_not_woken_either(host, reads):
    card = host.plug(ARC_XE)
    host.plug(RADEON)
    host.start(7).use(card, 1)
    card.suspend()
    gpus = DrmBackend(15, 30, host.root, ["amd"], partial(scan, f"{host.root}/proc")).collect(0).gpus
    assert [gpu.identity.vendor for gpu in gpus] == ["amd"]
    assert [path for path in reads if "/fdinfo/" in path] == []


@pytest.mark.parametrize("model", [RADEON, ARC_I915, ARC_XE])
@pytest.mark.parametrize("working", [False, True])
def test_fast_polling_lets_an_idle_card_suspend_and_follows_a_busy_one(host, collect, reads, model, working):
    card, job, touched = host.plug(model), host.start(7), []
    card.set({"power/control": "auto", "power/autosuspend_delay_ms": 5000, "gpu_busy_percent": int(working)})
    for now in range(30):
        job.use(card, 1, *full_fdinfo(model, now + 1 if working else 1))
        reads.clear()
        assert collect(now)[0].temperature
        touched += [now] if any(touches(path, model) for path in reads) else []
    assert touched == (list(range(30)) if working else [0, 1, 13, 25])


@pytest.mark.parametrize("deleted", [False, True])
def test_a_suspended_card_is_left_alone_under_the_name_that_a_container_gave_it(tmp_path, deleted):
    node = tmp_path / "dri/renderD128"
    node.parent.mkdir()
    try:
        os.mknod(node, stat.S_IFCHR, os.makedev(226, 190))
    except PermissionError:
        pytest.skip("Only root can make a device node")
    # With O_PATH, no driver is asked.
    descriptor = os.open(node, os.O_PATH)
    try:
        if deleted:
            node.unlink()
        found = scan("/proc", ["renderD190"]).descriptors
    finally:
        os.close(descriptor)
    assert [one for one in found if one.pid == os.getpid()] == [(os.getpid(), "renderD190", "")]
