"""The whole job on the lab: install, let idle machines sleep, wake one for a pod, repair it, and write the report."""

from __future__ import annotations

import subprocess
import time

from ansible_collections.metalwake.k8s.plugins.module_utils.gpu_health.history import FaultHistory
from ansible_collections.metalwake.k8s.plugins.module_utils.history.activity import Activity
from ansible_collections.metalwake.k8s.plugins.module_utils.history.timeline import read_history
from ansible_collections.metalwake.k8s.plugins.module_utils.names import DEFAULT_NAMESPACE
from lab import site
from lab.client import Lab
from lab.errors import LabError
from lab.health import await_daemon
from lab.host import CHECKOUT, LONG_COMMAND, eventually, run_to_end
from lab.layout import SLEEPERS
from lab.playbooks import IMPATIENT, REPAIR
from lab.scene import PATIENCE, TRAINER, Scene


class Demo:
    def __init__(self, lab: Lab) -> None:
        self._lab, self._scene = lab, Scene(lab)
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
        self.say("Installing. The extra variables let the NVIDIA machines be repaired, and shorten all waits.")
        self.show("ansible-playbook", "site.yml", *IMPATIENT, *REPAIR)
        self.say("What was installed, and what was found.")
        self.show("kubectl", "--namespace=metalwake-system", "get", "daemonsets,deployments")
        self.show("ansible-playbook", "playbooks/status.yml")

    def sleep(self) -> None:
        self.say("Nothing needs the GPU machines, so the autoscaler drains them and powers them off.")
        for machine in self._sleepers:
            machine.wait_off(timeout=240)
            self.say(f"{machine.name} is off.")
        self._scene.all_asleep()

    def wake(self) -> None:
        self.say("A Deployment asks for an NVIDIA GPU.")
        self.show("kubectl", "create", TRAINER)
        eventually(lambda: any(machine.is_on for machine in self._sleepers), 240, what="a machine to wake")
        self.say(f"A magic packet woke {', '.join(machine.name for machine in self._sleepers if machine.is_on)}.")
        self._scene.trainer_on()
        self.say("Its pod runs there, and the other machines sleep on.")
        self.show("kubectl", "get", "pods", "--output=wide")
        self.show("ansible-playbook", "playbooks/status.yml")

    def repair(self) -> None:
        scene = self._scene
        faulty = scene.trainer_on()
        await_daemon(self._lab, faulty)
        self.say(f"The GPU of {faulty} falls off the bus (XID 79). Nobody types anything from here on.")
        self._lab.machine(faulty).nvml.fall_off_the_bus(0)
        self.say(f"The pod has moved to {scene.trainer_on(other_than=faulty)}, which was woken for it.")
        self.show("kubectl", "get", "pods", "--output=wide")
        eventually(lambda: "repaired by" in self._outcome(faulty), PATIENCE, interval=1, what=f"the repair of {faulty}")
        self.say(f"{faulty} was drained, rebooted and verified, and its fault is remembered.")
        events = f"--field-selector=involvedObject.name={faulty},source=metalwake-autoscaler"
        self.show(
            "kubectl", "get", "events", events, "--sort-by=.firstTimestamp", "--output=custom-columns=:reason,:message"
        )
        self.show("ansible-playbook", "playbooks/status.yml")

    def report(self) -> None:
        def resting() -> int:
            timelines = read_history(self._scene.cluster, DEFAULT_NAMESPACE, time.time()).timelines.values()
            return sum(timeline[-1].activity is Activity.ASLEEP for timeline in timelines)

        self.say("Only the pod's machine is needed now, so the repaired one goes back to sleep.")
        eventually(lambda: resting() == len(SLEEPERS) - 1, PATIENCE, interval=1, what="that sleep in the history")
        self.say("The report shows all of this on one page.")
        self.show("ansible-playbook", "playbooks/report.yml")

    def _outcome(self, name: str) -> str:
        faults = FaultHistory(self._scene.cluster, DEFAULT_NAMESPACE).read_all().get(name, [])
        return faults[-1].outcome if faults else ""


def play(lab: Lab) -> None:
    demo = Demo(lab)
    demo.install()
    demo.sleep()
    demo.wake()
    demo.repair()
    demo.report()


if __name__ == "__main__":
    play(Lab())
