"""Counts the calls that reach NVIDIA's library, or its stand-in, in the first two collections."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable
from multiprocessing import Pipe
from typing import Any, NamedTuple

import pynvml

from ansible_collections.metalwake.k8s.services.nvml.child import Session
from ansible_collections.metalwake.k8s.services.nvml.messages import ChildConfig
from lab.host import run

_CONSTANTS = ("Name", "PciInfo", "TemperatureThreshold", "HandleByIndex_v2", "DriverVersion", "InstanceId", "Max")
_REFUSALS = (pynvml.NVML_ERROR_NOT_SUPPORTED, pynvml.NVML_ERROR_INVALID_ARGUMENT, pynvml.NVML_ERROR_FUNCTION_NOT_FOUND)


class Call(NamedTuple):
    function: str
    result: int

    @property
    def is_needless(self) -> bool:
        """After the first collection: it asks for a constant, or for what the card does not have."""
        return self.result in _REFUSALS or any(name in self.function for name in _CONSTANTS)


def of_two_collections() -> list[list[Call]]:
    """In another process, which loads the library that our environment names."""
    return [[Call(*row) for row in rows] for rows in json.loads(run(sys.executable, "-m", __name__, env=os.environ))]


def _record() -> list[list[Call]]:
    collections: list[list[Call]] = [[]]
    look_up = pynvml._nvmlGetFunctionPointer

    def counted(name: str) -> Callable[..., int]:
        def call(*arguments: Any) -> int:
            try:
                result = int(look_up(name)(*arguments))
            except pynvml.NVMLError as error:
                result = error.value
            collections[-1].append(Call(name, result))
            return result

        return call

    pynvml.nvmlInit()
    pynvml._nvmlGetFunctionPointer = counted
    ours, _theirs = Pipe()
    session = Session(ours, ChildConfig(1, False, {}))
    session.collect()
    collections.append([])
    session.collect()
    return collections


if __name__ == "__main__":
    print(json.dumps(_record()))
