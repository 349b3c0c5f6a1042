import os

from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.metalwake.k8s.services.exporter.allocations import (
    Allocation,
    read_allocations,
    write_allocations,
)
from ansible_collections.metalwake.k8s.services.exporter.nvidia_section import NvidiaSection
from ansible_collections.metalwake.k8s.services.exporter.options import parse_options
from ansible_collections.metalwake.k8s.services.exporter.page import Page
from ansible_collections.metalwake.k8s.services.exporter.smi import parse
from ansible_collections.metalwake.k8s.services.gpus.readings import (
    ClockEvent,
    DriverState,
    Gpu,
    GpuIdentity,
    GpuMemory,
    GpuProcess,
    RemappedRows,
    Snapshot,
)
from tests.exporter_support import Metrics

IDENTITY = GpuIdentity(0, "GPU-a", "Card")
NO_SUCH_PID = 2**22


def scrape(gpu, *flags, age=0):
    section = NvidiaSection(parse_options(flags, {}))
    page = Page([section])
    section.update(Snapshot(DriverState.OK, gpus=(gpu,), taken_at=1000))
    return Metrics(page.text(now=1000 + age).decode())


def test_readings_are_dropped_when_no_new_ones_come():
    fresh, stale = (scrape(Gpu(IDENTITY, temperature=40), age=age) for age in (25, 27))
    for metrics, temperature, success, age in ((fresh, [40], 1, 25), (stale, [], 0, 27)):
        assert metrics.values("nvidia_gpu_temperature_celsius") == temperature
        assert metrics.values("nvidia_gpu_exporter_collection_success") == [success]
        assert metrics.values("nvidia_gpu_exporter_collection_age_seconds") == [age]


def test_a_gpu_without_readings_has_no_zeros():
    named = {sample.name for sample in scrape(Gpu(IDENTITY)).samples if "gpu_name" in sample.labels}
    assert named == {"nvidia_gpu_up", "nvidia_gpu_info", "metalwake_gpu_up", "metalwake_gpu_info"}


def test_units_and_labels_beyond_the_chart():
    rows = RemappedRows(1, 2, pending=True, failed=False)
    events = ClockEvent.POWER_CAP | ClockEvent(0x4000)
    metrics = scrape(Gpu(IDENTITY, sm_clock_mhz=1260, clock_events=events, ecc_uncorrected=3, remapped_rows=rows))
    assert metrics.values("nvidia_gpu_clock_hertz", clock="sm") == [1.26e9]
    active = [sample.labels["reason"] for sample in metrics.series("nvidia_gpu_throttle_reason_active") if sample.value]
    assert active == ["power_cap"]
    assert metrics.values("nvidia_gpu_ecc_errors_total", type="uncorrected") == [3]
    assert metrics.values("nvidia_gpu_remapped_rows_total", cause="uncorrectable") == [2]
    assert metrics.values("nvidia_gpu_row_remap_pending") + metrics.values("nvidia_gpu_row_remap_failed") == [1, 0]


def test_the_largest_processes_get_series_and_all_are_counted():
    running = tuple(GpuProcess(NO_SUCH_PID + offset, size) for offset, size in enumerate([1, None, 3, 2]))
    metrics = scrape(Gpu(IDENTITY, processes=running), "--max-processes=2")
    assert metrics.values("nvidia_gpu_process_memory_bytes", user="unknown", command="unknown") == [3, 2]
    assert metrics.values("nvidia_gpu_process_count") == [4]
    assert metrics.values("nvidia_gpu_exporter_omitted_processes") == [2]


def test_the_later_names_are_an_addition():
    gpu = Gpu(IDENTITY, memory=GpuMemory(10, 3, 7), processes=(GpuProcess(os.getpid(), 3),))
    usual, both = scrape(gpu), scrape(gpu, "--later-names")
    added = {sample.name for sample in both.samples} ^ {sample.name for sample in usual.samples}
    sizes = {"total_memory_bytes": 10, "used_memory_bytes": 3, "free_memory_bytes": 7, "process_gpu_memory_bytes": 3}
    assert added == {f"nvidia_gpu_{name}" for name in (*sizes, "process_cpu_percent", "process_memory_percent")}
    assert {name: both.values(f"nvidia_gpu_{name}")[0] for name in sizes} == sizes
    (ram,) = both.series("nvidia_gpu_process_memory_percent")
    assert 0 < ram.value < 100
    assert ram.labels["process_name"] == ram.labels["command"]


@given(st.text(st.characters(exclude_categories=())))
def test_any_text_stays_one_label_value(text):
    (sample,) = scrape(Gpu(GpuIdentity(0, "GPU-a", text)), f"--hostname=h{text}").series("nvidia_gpu_up")
    assert sample.labels.keys() == {"hostname", "gpu_id", "gpu_uuid", "gpu_name"}
    assert len(sample.labels["gpu_name"]) == len(text)


def test_allocations_expire_and_a_damaged_file_is_no_answer(tmp_path):
    path, held = tmp_path / "allocations.json", [Allocation("GPU-a", "nvidia.com/gpu", "team", "pod", "main")]
    write_allocations(path, held, lifetime=3600)
    assert read_allocations(path) == held
    write_allocations(path, held, lifetime=-1)
    assert read_allocations(path) is None
    path.write_text("[]")
    assert read_allocations(path) is None


EXCUSES = st.sampled_from(
    ["N/A", "[N/A]", "[Not Supported]", "[Unknown Error]", "[Insufficient Permissions]", "ERR!", ""]
)


@given(st.lists(EXCUSES, min_size=20, max_size=20))
def test_no_excuse_of_nvidia_smi_becomes_a_number_or_drops_the_gpu(cells):
    row = ", ".join(["0", "GPU-a", "00000000:A1:00.0", "580.1", *cells, "Card, rev 2"])
    (gpu,) = parse(f"WARNING: infoROM is corrupted\n{row}\n", "GPU-a, 7, [N/A]\nGPU-other, 8, 1\n").gpus
    assert gpu == Gpu(
        GpuIdentity(0, "GPU-a", "Card, rev 2", "0000:a1:00.0"), gpu.state, processes=(GpuProcess(7, None),)
    )
