"""From the daemon's messages to faults, and the evidence that goes with them."""

import json

from ansible_collections.metalwake.k8s.plugins.module_utils.gpu_health.conditions import (
    CURES,
    EVIDENCE_LIMIT,
    EVIDENCE_MARK,
    UNAVAILABLE,
)
from ansible_collections.metalwake.k8s.plugins.module_utils.gpu_health.faults import NodeFaults, follow_conditions
from ansible_collections.metalwake.k8s.services.gpu_health.evidence_log import EvidenceLog
from ansible_collections.metalwake.k8s.services.gpu_health.kernel_log import LoggedXid
from ansible_collections.metalwake.k8s.services.gpu_health.monitor import Health, Verdict
from ansible_collections.metalwake.k8s.services.gpu_health.sources import NVML
from ansible_collections.metalwake.k8s.services.gpus.readings import DriverState, Gpu, GpuIdentity, Snapshot
from lab.stand_ins.nvml.scenario import uuid


def verdict(*causes):
    return Verdict(UNAVAILABLE, Health.PROBLEM, f"{CURES[UNAVAILABLE]}. {'; '.join(causes)}")


def of_gpu(index, cause):
    return f"GPU 0000:{index:02x}:00 ({uuid(index)}): {cause}"


def after(*messages):
    record = NodeFaults(node="a")
    for now, message in enumerate(messages):
        shown = {"type": UNAVAILABLE.type, "status": "True", "message": message}
        follow_conditions(record, {"status": {"conditions": [shown]}}, now)
    return [(fault.gpu, fault.cause, fault.is_open) for fault in record.faults]


def test_each_gpu_has_one_fault_that_gathers_its_causes_and_ends_by_itself():
    first = verdict(of_gpu(1, "XID 79"), of_gpu(2, "XID 79")).message
    later = verdict("The driver lists 1 of 2 expected GPUs", of_gpu(1, "has fallen off the bus")).message
    assert after(first, later, f"(stale) {later}") == [
        ("0000:01:00", "XID 79; has fallen off the bus", True),
        ("0000:02:00", "XID 79", False),
        ("", "The driver lists 1 of 2 expected GPUs", True),
    ]


def test_a_message_that_was_cut_short_ends_no_fault_and_invents_none():
    found = after(verdict(of_gpu(9, "XID 79")).message, verdict(*(of_gpu(n, "XID 79") for n in range(10))).message)
    assert found == [(f"0000:{n:02x}:00", "XID 79", True) for n in (9, *range(6))]


def test_another_detectors_words_are_a_fault_of_the_node():
    assert after("the GPU is gone") == [("", "the GPU is gone", True)]


def test_the_evidence_of_many_gpus_and_xids_fits_and_keeps_what_matters(caplog):
    evidence = EvidenceLog([NVML])
    identities = (GpuIdentity(n, uuid(n), "NVIDIA " * 20, f"0000:{n:02x}:00.0") for n in range(64))
    evidence.observe(NVML, Snapshot(DriverState.OK, gpus=tuple(Gpu(one, temperature=70) for one in identities)))
    for code in (79, *[45, 13] * 1000):
        evidence.logged(LoggedXid(0, "0000:3f:00", code, "x" * 999))
    for _ in range(2):
        evidence.log_new_faults([verdict(of_gpu(63, "XID 79"))])
    [line] = [message.removeprefix(EVIDENCE_MARK) for message in caplog.messages]
    assert len(line) <= EVIDENCE_LIMIT
    logged = json.loads(line)
    assert (logged["gpus"][0]["gpu"], logged["gpus"][0]["temperature"]) == ("0000:3f:00", 70)
    assert [xid.split()[2] for xid in logged["xids"]] == ["79,", "13,"]
