"""The running lab, for the demo and the tests. It works from the host and from inside the site."""

from __future__ import annotations

import json
import socket
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ansible_collections.metalwake.k8s.plugins.module_utils.names import UNREADY_TAINTS
from lab import hardware, nvidia
from lab.errors import LabError
from lab.host import SHORT_COMMAND, eventually
from lab.layout import MACHINES, MachineSpec
from lab.machine import MachineStatus
from lab.stand_ins.drm import Card
from lab.stand_ins.nvml.scenario import ScenarioFile
from lab.state import State

CONTROL_PLANE = "control plane"


class Lab:
    def __init__(self, state: State | None = None) -> None:
        self.state = state or State()
        self.kubeconfig = self.state.kubeconfig
        self.inventory = self.state.inventory

    def machine(self, name: str) -> LabMachine:
        for spec in MACHINES:
            if spec.name == name:
                return LabMachine(self, spec)
        raise LabError(f"The lab has no machine {name}. It has {', '.join(spec.name for spec in MACHINES)}.")

    def kubectl(self, *arguments: str, stdin: str = "") -> str:
        return str(self.call(CONTROL_PLANE, "kubectl", arguments, stdin))

    def stop_api(self) -> None:
        self.call(CONTROL_PLANE, "stop_api")

    def start_api(self) -> None:
        self.call(CONTROL_PLANE, "start_api")

    def wait_ready(self, *names: str, timeout: float = 180) -> None:
        """Wait for these machines' Nodes, or for all."""
        machines = [self.machine(name) for name in names or [spec.name for spec in MACHINES]]
        what = f"{', '.join(machine.name for machine in machines)} to be Ready"
        eventually(lambda: all(machine.is_ready for machine in machines), timeout, 0.5, what=what)

    def call(self, target: str, method: str, *arguments: object) -> Any:
        with socket.socket(socket.AF_UNIX) as connection:
            try:
                connection.connect(str(self.state.socket))
            except OSError as error:
                raise LabError(f"No lab answers ({error.strerror}). Start one with: python -m lab up") from error
            connection.sendall(json.dumps([target, method, arguments]).encode() + b"\n")
            # Longer than the supervisor's own limit, whose error says more.
            connection.settimeout(2 * SHORT_COMMAND)
            reply = {"error": f"No reply to {method} for {target}. See {self.state.log}."}
            with suppress(TimeoutError), connection.makefile() as stream:
                reply = json.loads(stream.read() or json.dumps(reply))
        if "error" in reply:
            raise LabError(reply["error"])
        return reply["result"]


class LabMachine:
    def __init__(self, lab: Lab, spec: MachineSpec) -> None:
        self._lab = lab
        self._spec = spec
        self.name = spec.name
        self.address = spec.address
        self.mac = spec.mac

    def status(self) -> MachineStatus:
        status: MachineStatus = self._lab.call(self.name, "status")
        return status

    @property
    def is_on(self) -> bool:
        return self.status()["is_on"]

    @property
    def is_ready(self) -> bool:
        """Whether its Node is Ready in this boot. A Node stays Ready for a while after its machine has died."""
        status = self.status()
        try:
            nodes = json.loads(self._lab.call(CONTROL_PLANE, "get", "/api/v1/nodes"))["items"]
        except LabError:
            # The API server is stopped, or slow on a busy host. Neither may end a wait.
            return False
        return status["is_on"] and any(
            node["status"]["nodeInfo"]["bootID"] == status["boot_id"]
            and ("Ready", "True") in ((entry["type"], entry["status"]) for entry in node["status"]["conditions"])
            and not any(taint["key"] in UNREADY_TAINTS for taint in node["spec"].get("taints", []))
            for node in nodes
        )

    @property
    def armed(self) -> bool:
        """Whether its network card is set to wake on a magic packet."""
        return self.status()["armed"]

    @property
    def boots(self) -> int:
        return self.status()["boots"]

    @property
    def magic_packets(self) -> int:
        """How many were sent for it, whether it was on or off, the dropped ones included."""
        return self.status()["magic_packets"]

    @property
    def nvml(self) -> ScenarioFile:
        """What its NVIDIA GPU reports, as in `machine.nvml.set(0, temperature=95)`."""
        return nvidia.scenario_file(self._lab.state.machine(self.name))

    def card(self, vendor: str) -> Card:
        """Its Intel or AMD GPU, as in `machine.card("amd").set_hwmon(temp1_input=95000)`. `plug` restores it."""
        return hardware.cards(self._spec, self._lab.state.machine(self.name) / "sys")[vendor]

    def reset_nvml(self) -> None:
        """Bring back the healthy GPU that it started with."""
        nvidia.play_healthy(self._spec, self._lab.state.machine(self.name))

    def press_power_button(self) -> None:
        """Boot it if it is off, else start a clean shutdown."""
        self._lab.call(self.name, "press_power_button")

    def cut_power(self) -> None:
        """Kill it at once. The card keeps its setting."""
        self._lab.call(self.name, "cut_power")

    def drop_packets(self, count: int) -> None:
        """Lose its next magic packets."""
        self._lab.call(self.name, "drop_packets", count)

    def fail_to_boot(self, failing: bool = True) -> None:
        """While this is set, neither a packet nor the button boots it."""
        self._lab.call(self.name, "fail_to_boot", failing)

    def log_in_kernel(self, line: str) -> None:
        """Only one of the log's readers gets the line, so repeat it until it has had its effect."""
        self._lab.call(self.name, "log_in_kernel", line)

    def run(self, *command: str, stdin: str = "") -> str:
        """Run a command in it as root, and return the output."""
        return str(self._lab.call(self.name, "run", command, stdin))

    def import_images(self, archives: Mapping[str, Path]) -> None:
        """Give it these archives under these image names, whether it is on or off."""
        self._lab.call(self.name, "import_images", {name: str(path.resolve()) for name, path in archives.items()})

    def wait_on(self, timeout: float = 120) -> None:
        eventually(lambda: self.is_on, timeout, what=f"{self.name} to power on")

    def wait_off(self, timeout: float = 120) -> None:
        eventually(lambda: not self.is_on, timeout, what=f"{self.name} to power off")
