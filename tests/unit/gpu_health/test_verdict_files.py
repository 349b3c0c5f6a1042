"""What the daemon writes, as the detector's plugin reads it."""

import subprocess
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ansible_collections.metalwake.k8s.plugins.module_utils.gpu_health.conditions import NOTICE, UNAVAILABLE
from ansible_collections.metalwake.k8s.services.gpu_health.monitor import Event, Health, Verdict
from ansible_collections.metalwake.k8s.services.gpu_health.verdict_files import VerdictFiles, uptime
from lab.host import CHECKOUT


def read(mode, path, grace=0, *more):
    # With nothing on its PATH, it can run no other program.
    command = ["/bin/bash", CHECKOUT / "roles/gpu_health/files/read-verdict.sh", mode, path, str(grace), *more]
    done = subprocess.run(command, env={"PATH": "/nowhere"}, capture_output=True, text=True, check=False)
    assert "not found" not in done.stderr
    return done.returncode, done.stdout.strip()


def write(folder, state, lifetime, detail="XID 79"):
    VerdictFiles(folder).publish([Verdict(UNAVAILABLE, state, detail)], uptime() + lifetime)
    return folder / UNAVAILABLE.type


@pytest.mark.parametrize("state", Health)
def test_a_fresh_verdict_is_relayed(tmp_path, state):
    path = write(tmp_path, state, 3600)
    assert read("condition", path)[0] == state
    assert read("stale", path)[0] == 0


def test_a_dead_daemon_never_reads_as_healthy_and_its_faults_stand(tmp_path):
    path = write(tmp_path, Health.HEALTHY, -2)
    assert read("condition", path)[0] == 2
    assert read("stale", path, 10**6)[0] == 1
    assert read("condition", write(tmp_path, Health.PROBLEM, -2)) == (1, "(stale) XID 79")


def test_a_daemon_that_never_wrote_is_stale_after_the_grace(tmp_path):
    assert read("condition", tmp_path / "absent")[0] == 2
    assert read("stale", tmp_path / "absent", 10**6)[0] == 2
    assert read("stale", tmp_path / "absent", 0)[0] == 1


def test_the_users_detector_expects_a_daemon_only_beside_a_gpu(tmp_path):
    has_gpu = any("0x10de" in path.read_text() for path in Path("/sys/bus/pci/devices").glob("*/vendor"))
    assert read("stale", tmp_path / "absent", 0, "gpu-nodes-only")[0] == int(has_gpu)


@pytest.mark.parametrize("line", ["", "1 0", "2 0 99999999999 newer", "1 0 09 octal", "1 0 a[0] text", "1 7 99 state"])
def test_a_damaged_file_is_unknown(tmp_path, line):
    (tmp_path / "verdict").write_text(line + "\n")
    assert read("condition", tmp_path / "verdict")[0] == 2
    assert read("notice", tmp_path / "verdict")[0] == 0


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text(st.sampled_from("a %s\n\0\\$(`*\xe9"), max_size=600))
def test_a_message_arrives_as_one_safe_line(tmp_path, detail):
    status, message = read("condition", write(tmp_path, Health.PROBLEM, 3600, detail))
    assert (status, message) == (1, Verdict(UNAVAILABLE, Health.PROBLEM, detail).message)
    assert message.isascii()
    assert not set(message) & set("%\n")
    assert len(message) <= 500


def test_a_notice_lasts_one_round_and_later_events_wait_their_turn(tmp_path):
    files, later = VerdictFiles(tmp_path), uptime() + 3600
    assert read("notice", tmp_path / NOTICE)[0] == 0
    files.add_event(Event("Reason", "long ago"))
    files.publish_events(uptime() - 12)
    assert read("notice", tmp_path / NOTICE)[0] == 0
    for message in ("first", "second", "third"):
        files.add_event(Event("Reason", message))
        files.publish_events(later)
    assert read("notice", tmp_path / NOTICE) == (1, "first")
    files.publish_events(later + 11)
    assert read("notice", tmp_path / NOTICE) == (1, "second; third")
