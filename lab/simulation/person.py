"""Someone who runs `wake` and `shutdown`. The service goes on between any two things that a module does."""

from __future__ import annotations

from collections.abc import Callable
from random import Random

from ansible_collections.metalwake.k8s.plugins.module_utils.engine.module_run import Clock, ModuleRun
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.shutdown import ShutdownByHand
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.store import Store
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.timing import Timing
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.wake import WakeByHand
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.worker import Worker
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from lab.simulation.box import Box
from lab.simulation.cluster import SimulatedClient
from lab.simulation.world import NAMESPACE, STEP, World


class Killed(BaseException):
    """The module's process is gone, with no chance to tidy up."""


class Person:
    def __init__(
        self, world: World, chance: Random | None = None, meanwhile: Callable[[], None] = lambda: None
    ) -> None:
        """`meanwhile` is called each time that the module waits. It may raise `Killed`."""
        self._world, self._chance, self.meanwhile = world, chance, meanwhile
        self.clock_error = 0.0
        self.calls_left: float = float("inf")
        """The module is killed before the API call after these."""

    def shut_down(self, box: Box) -> bool:
        """Returns whether it was off already."""

        def refuse_if_unwise(reachable: bool) -> None:
            if not box.has_node:
                raise MetalwakeError("cannot tell what runs on it")

        began = self._world.now
        shutdown = ShutdownByHand(self._run(box), lambda: box.lets_us_in, refuse_if_unwise)
        was_off = shutdown.run(reachable=box.lets_us_in, without_login=False)
        self._world.rules.after_shutdown(box, began)
        return was_off

    def wake(self, box: Box, timeout: float | None = 200) -> bool:
        """Returns whether it had to be woken."""
        run = self._run(box)
        self._world.rules.kept_off.discard(box)
        woken = WakeByHand(run, lambda: box.lets_us_in).run(was_up=box.lets_us_in, timeout=timeout)
        WakeByHand(self._run(box), lambda: box.lets_us_in).hand_back(0)
        return woken

    def _run(self, box: Box) -> ModuleRun:
        world = self._world
        client = self._client()
        worker = Worker(box.name, world.control(box, "module"), client, now=lambda: world.now)
        timing = Timing(boot=world.config.timing.boot, drain=60, power_off=100)
        return ModuleRun(
            worker, Store(client, NAMESPACE), timing, clock=Clock(lambda: world.now + self.clock_error, self._wait)
        )

    def _client(self) -> SimulatedClient:
        return SimulatedClient(self._world.api, self._before_call)

    def _before_call(self) -> None:
        self.calls_left -= 1
        if self.calls_left < 0:
            raise Killed
        if self._chance and self._chance.random() < 0.3:
            self._world.serve()

    def _wait(self, seconds: float) -> None:
        self.meanwhile()
        self._world.run(STEP)
