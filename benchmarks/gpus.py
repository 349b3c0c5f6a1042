"""Eight stand-in GPUs with 200 processes, for every process that starts meanwhile."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

from benchmarks.probes import running
from lab.stand_ins.nvml.build import build
from lab.stand_ins.nvml.scenario import GIB, ScenarioFile, data_centre, processes

GPUS, PROCESSES = 8, 200


@contextmanager
def stand_in_gpus() -> Iterator[Path]:
    """Yields a scratch folder, which holds the stand-in nvidia-smi."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        build(folder)
        pids = [stack.enter_context(running("sleep", 600)).pid for _ in range(PROCESSES)]
        scenario = ScenarioFile(folder / "scenario")
        scenario.play(*(data_centre(n, processes=processes(dict.fromkeys(pids[n::GPUS], GIB))) for n in range(GPUS)))
        with mock.patch.dict(os.environ, LD_LIBRARY_PATH=str(folder), NVML_SCENARIO=str(scenario.path)):
            yield folder
