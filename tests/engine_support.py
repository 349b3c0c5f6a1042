"""A simulated world, with the short forms that the engine's tests share."""

from ansible_collections.metalwake.k8s.plugins.module_utils.engine.summary import summarize
from lab.simulation.autoscaler import SimulatedAutoscaler
from lab.simulation.person import Person
from lab.simulation.world import World


class Scenario(World):
    def __init__(self, count=1, **options):
        super().__init__(count, **options)
        self.autoscaler, self.person = SimulatedAutoscaler(self), Person(self)
        self.increase, self.release = self.autoscaler.increase, self.autoscaler.release

    def phase(self, box):
        """As the cluster has it."""
        stored = self.stored(box)
        return stored and stored.phase.value

    def reach(self, box, phase, limit=3600):
        self.run_until(lambda: self.phase(box) == phase, limit)

    def phases_during(self, box, seconds):
        seen = set()
        self.every_step.append(lambda: seen.add(self.phase(box)))
        self.run(seconds)
        self.every_step.pop()
        return seen

    def problem(self, box):
        return summarize(box.node).problem

    def claim(self, box, claim):
        self.fleet.advance(self.member(box), claim, self.now)


def one(**options):
    world = Scenario(1, **options)
    return world, world.boxes["m0"]


def with_and_without_bmc(name, **options):
    """m0 has no BMC and m1 has one. The other machine is cordoned, and so is never woken."""
    world = Scenario(2, **options)
    for box in world:
        box.edit({"spec": {"unschedulable": box.name != name or None}})
    world.run(5)
    return world, world.boxes[name]
