"""The benchmarks' and the soaks' verdicts can be bad ones."""

import pytest

from benchmarks.figure import Figure
from benchmarks.soak.ledger import Ledger


@pytest.mark.parametrize(
    ("figure", "verdict"),
    [
        (Figure("x", 2, "s", at_most=2), "met"),
        (Figure("x", 1, "", at_most=0), "MISSED"),
        (Figure("x", 20, "s", baseline=2, max_ratio=10), "met"),
        (Figure("x", 21, "s", baseline=2, max_ratio=10), "MISSED"),
        (Figure("x", 21, "s", baseline=2, max_ratio=10, unsettled="stand-ins"), "stand-ins"),
    ],
)
def test_a_figure_is_held_to_its_target(figure, verdict):
    assert (str(figure).split()[-1], figure.missed) == (verdict, verdict == "MISSED")


@pytest.mark.parametrize("leak", ["nothing", "memory", "threads", "descriptors"])
def test_a_soak_sees_a_leak(leak):
    ledger = Ledger()
    for number in range(20):
        size = {"memory": 80, "threads": 30, "descriptors": 15, "nothing": 0}
        size[leak] += number
        answers = {"cat": "VmRSS: {memory}000 kB\nThreads: {threads}".format(**size), "ls": "1 " * size["descriptors"]}
        ledger.note("none", 1, 1234, answers.get)
    assert [figure.what.split()[-1] for figure in ledger.growth() if figure.missed] == [leak] * (leak != "nothing")
