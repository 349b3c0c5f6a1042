import os
import subprocess
import sys

# Sends the signal at the first step of a wait, then at the second, and so on, until a wait has no further step.
AT_EVERY_STEP = """
import itertools, signal, sys
from ansible_collections.metalwake.k8s.services.stop_signal import StopSignal

for chosen in itertools.count():
    stopping, steps = StopSignal(), itertools.count()

    def trace(frame, event, argument):
        if next(steps) == chosen:
            signal.raise_signal(signal.SIGTERM)
        return trace

    sys.settrace(trace)
    stopping.wait(0.001)
    sys.settrace(None)
    if next(steps) <= chosen:
        assert chosen and not stopping.wait(0)
        break
    assert stopping.wait(0) and stopping.wait(600)
"""


def test_a_signal_is_noticed_and_blocks_nothing_whenever_it_comes():
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", AT_EVERY_STEP], env=environment, check=True, timeout=60)
