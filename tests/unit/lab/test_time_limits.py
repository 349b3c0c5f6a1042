"""Nothing that the lab or a test waits for can hold up a run for ever."""

import os
import select
import sys

import pytest

from lab.errors import LabError
from lab.host import CHECKOUT, run, run_to_end, write

HANGING_TESTS = """
import signal
import pytest

@pytest.fixture
def hanging_teardown():
    yield
    signal.pause()

def test_fails(hanging_teardown):
    raise ValueError

def test_hangs_twice():
    try:
        signal.pause()
    finally:
        signal.pause()
"""


def test_a_command_that_does_not_end_is_named_with_its_last_words():
    with pytest.raises(LabError, match=r"(?s)`sh -c .*` did not end in 2 s.\nstuck"):
        run("sh", "-c", "echo stuck; sleep 600", timeout=2)


def test_a_command_that_is_cut_short_leaves_no_process_even_in_another_session():
    reader, writer = os.pipe()
    with pytest.raises(LabError, match="did not end"):
        run_to_end(["sh", "-c", "setsid sleep 600 & sleep 600"], 0.5, stdout=writer)
    os.close(writer)
    # The pipe ends once the last process that inherited it is gone.
    with os.fdopen(reader) as pipe:
        assert select.select([pipe], [], [], 60)[0]
        assert pipe.read() == ""


def test_a_timeout_also_ends_the_clean_up_of_a_test(tmp_path):
    tests = write(tmp_path / "test_hanging.py", HANGING_TESTS)
    options = [f"--config-file={CHECKOUT}/pyproject.toml", f"--rootdir={tmp_path}", "--timeout=0.5"]
    with pytest.raises(LabError, match=r"(?s)exited with 1.*2 failed, 1 error"):
        run(sys.executable, "-m", "pytest", *options, tests, timeout=120)
