import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.plugins.module_utils.gpu_health.xids import XidClass, classify, parse_overrides
from ansible_collections.metalwake.k8s.services.gpu_health.kernel_log import follow, parse_record


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("NVRM: Xid (PCI:0000:3B:00): 79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus.", 79),
        ("NVRM: Xid (0000:3b:00): 48, An uncorrectable double bit error", 48),
        ("NVRM: Xid (PCI:0000:3b:00 GPU-I:05 GPU-CI:00): 94, pid=7194, Contained", 94),
        ("NVRM: GPU 0000:3b:00.0: GPU has fallen off the bus.", 79),
        ("NVRM: GPU at 00000000:3b:00.0 has fallen off the bus.", 79),
        (r"NVRM: The NVIDIA GPU 0000:3b:00.0\x0aNVRM: installed in this system has\x0aNVRM: fallen off the bus", 79),
    ],
)
def test_each_form_of_line_names_the_same_gpu(text, code):
    assert parse_record(f"4,812,5140900,-;{text}\n")[:3] == (812, "0000:3b:00", code)


def test_only_the_drivers_own_lines_count(tmp_path):
    log = tmp_path / "kmsg"
    log.write_bytes(
        b"6,1,10,-;\xff\xfe: segfault\n"
        b" DEVICE=+pci:0000:3b:00.0\n"
        b"6,2,10,-;audit: comm=NVRM: Xid (PCI:0000:3b:00): 79, in another line\n"
        b"4,3,10,-;NVRM: Xid (PCI:0000:3b:00): 13, Graphics Exception\n"
    )
    assert [xid.code for xid in follow(log)] == [13]


@given(st.text(), st.sampled_from(["", "4,1,1,-;", "4,1,1,-;NVRM: Xid (PCI:0000:", "4,1,1,-;NVRM: GPU "]))
def test_no_record_breaks_the_parser(text, start):
    xid = parse_record(start + text)
    assert xid is None or xid.sequence >= 0


@pytest.mark.parametrize(
    ("line", "expected"),
    [("NETIR Fatal XC0 i0", XidClass.RESET), ("RLW Nonfatal XC0", XidClass.OTHER), ("non-fatal", XidClass.OTHER)],
)
def test_an_nvlink_xid_is_what_its_line_says(line, expected):
    assert classify(149, line, {}) is expected


@pytest.mark.parametrize("pair", ["109", "x=reset", "109=fatal", "1=2=3"])
def test_a_bad_override_lists_the_classes(pair):
    with pytest.raises(MetalwakeError, match="application, informational"):
        parse_overrides([pair])
