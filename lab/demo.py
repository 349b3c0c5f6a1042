"""The whole job on the lab: install, let idle machines sleep, and wake one for a pod."""

from __future__ import annotations

import subprocess
import time

from lab import site
from lab.client import Lab
from lab.errors import LabError
from lab.host import CHECKOUT, LONG_COMMAND, eventually, run_to_end
from lab.layout import SLEEPERS

_POD = "wants-nvidia"


class Demo:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._started = time.monotonic()
        self._sleepers = [lab.machine(name) for name in SLEEPERS]

    def say(self, text: str) -> None:
        minutes, seconds = divmod(int(time.monotonic() - self._started), 60)
        print(f"\n[{minutes}:{seconds:02}] {text}", flush=True)

    def show(self, *command: str) -> None:
        print("$", *command, flush=True)
        arguments, environment = site.entering(self._lab.state, command)
        if run_to_end(arguments, LONG_COMMAND, env=environment, cwd=CHECKOUT, stdin=subprocess.DEVNULL).returncode:
            raise LabError(f"{command[0]} failed.")

    def install(self) -> None:
        self.say("This inventory is all that Metalwake is told.")
        print(self._lab.inventory.read_text())
        self.say("Installing. The extra variables only make idle machines sleep after seconds.")
        self.show("ansible-playbook", "site.yml", "-e", "@lab/impatient.yml")
        self.say("What was installed, and what was found.")
        self.show("kubectl", "--namespace=metalwake-system", "get", "daemonsets,deployments")
        self.show("ansible-playbook", "playbooks/status.yml")

    def sleep(self) -> None:
        self.say("Nothing needs the GPU machines, so the autoscaler drains them and powers them off.")
        for machine in self._sleepers:
            machine.wait_off(timeout=240)
            self.say(f"{machine.name} is off.")

    def wake(self) -> None:
        self.say("A pod asks for an NVIDIA GPU.")
        self.show("kubectl", "create", "--filename=lab/gpu-pod.yml")
        eventually(lambda: any(machine.is_on for machine in self._sleepers), 240, what="a machine to wake")
        self.say(f"A magic packet woke {', '.join(machine.name for machine in self._sleepers if machine.is_on)}.")
        self.show("kubectl", "wait", f"pod/{_POD}", "--for=condition=Ready", "--timeout=240s")
        self.say("The pod runs there, and the other machines sleep on.")
        self.show("kubectl", "get", "pod", _POD, "--output=wide")
        self.show("ansible-playbook", "playbooks/status.yml")


def play(lab: Lab) -> None:
    demo = Demo(lab)
    demo.install()
    demo.sleep()
    demo.wake()


if __name__ == "__main__":
    play(Lab())
