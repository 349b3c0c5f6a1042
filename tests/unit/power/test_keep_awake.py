"""Users' requests to keep a machine on, in a real folder."""

import json
import os
import time

import pytest

from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.plugins.module_utils.power.node.keep_awake import active_requests
from ansible_collections.metalwake.k8s.plugins.module_utils.power.node.keep_awake_command import answer

DAY = 86400


def written(**fields):
    return json.dumps({"until": time.time() + 60, "uid": os.geteuid(), "reason": "", **fields})


def test_a_request_replaces_the_last_one_and_ends_by_itself_or_when_cancelled(tmp_path):
    answer("5h", "", tmp_path, DAY)
    said = answer("1h30m", "a\x1b[2J\nb" + "x" * 500, tmp_path, DAY)
    [request] = active_requests(tmp_path, DAY, time.time())
    assert request.until == pytest.approx(time.time() + 5400, abs=60)
    assert request.reason == "a [2J b" + "x" * 90 + "..."
    assert answer("list", "", tmp_path, DAY) == said
    assert active_requests(tmp_path, DAY, request.until) == []
    assert answer("cancel", "", tmp_path, DAY) == "Your request has ended."
    assert answer("cancel", "", tmp_path, DAY) == "You have no request."
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("text", "error"), [("25h", "at most 24h"), ("3", "unit"), ("0s", "unit"), ("soon", "unit")])
def test_a_bad_duration_is_refused(tmp_path, text, error):
    with pytest.raises(MetalwakeError, match=error):
        answer(text, "", tmp_path, DAY)
    assert not list(tmp_path.iterdir())


def test_a_file_written_by_hand_cannot_outlast_the_limit(tmp_path):
    (tmp_path / "request-a").write_text(written(until=float("inf")))
    os.utime(tmp_path / "request-a", (2**32, 2**32))
    assert active_requests(tmp_path, DAY, time.time())
    assert not active_requests(tmp_path, DAY, time.time() + DAY + 1)


def test_junk_is_no_request_and_hides_none(tmp_path):
    junk = ["", "[]", "[" * 9000, written(until="x"), written(until=float("nan")), written(until=10**400), '{"a": 1}']
    for number, content in enumerate([*junk, written(uid=os.geteuid() + 1)]):
        (tmp_path / f"request-{number}").write_text(content)
    (tmp_path / "request-binary").write_bytes(b"\xff\0" * 9)
    (tmp_path / "elsewhere").write_text(written())
    (tmp_path / "request-link").symlink_to("elsewhere")
    (tmp_path / "request-folder").mkdir()
    os.mkfifo(tmp_path / "request-pipe")
    assert active_requests(tmp_path, DAY, time.time()) == []
    answer("1h", "mine", tmp_path, DAY)
    assert [request.reason for request in active_requests(tmp_path, DAY, time.time())] == ["mine"]
