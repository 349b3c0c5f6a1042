"""Someone who runs the `maintain` playbook. Each of its steps is a module of its own, and can be killed part way."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from random import Random

from ansible_collections.metalwake.k8s.plugins.module_utils.engine.maintenance import Maintenance
from ansible_collections.metalwake.k8s.plugins.module_utils.engine.maintenance_note import Found, Holder
from ansible_collections.metalwake.k8s.plugins.module_utils.errors import MetalwakeError
from ansible_collections.metalwake.k8s.plugins.module_utils.power.holds import describe
from lab.simulation.box import Box
from lab.simulation.person import Person
from lab.simulation.rules import require
from lab.simulation.world import World

TIME_LIMIT = 600
_process_ids = itertools.count(1)


class Maintainer(Person):
    """`meanwhile` and `calls_left` kill it as they kill a `Person`. It knows which of its own runs have ended."""

    def __init__(
        self, world: World, chance: Random | None = None, meanwhile: Callable[[], None] = lambda: None
    ) -> None:
        super().__init__(world, chance, meanwhile)
        self.take_over = False
        self._own_runs: list[Holder] = []

    def maintain(self, box: Box, tasks: Callable[[], object] = lambda: None, *, reboot: bool = True) -> Found:
        """Returns how it left the machine. `tasks` may let time pass, or raise a `MetalwakeError` or `Killed`."""
        rules = self._world.rules
        self._start_ansible()
        # It may wake a machine that was shut down by hand. One that it does not finish with stays on.
        rules.kept_off.discard(box)
        self._step(box).drain(reachable=box.lets_us_in, take_over=self.take_over)
        require(not (box.has_work or box.open_to_pods), box, "handed to the user's tasks undrained")
        try:
            tasks()
        except MetalwakeError as error:
            self._step(box).fail(str(error))
        if reboot:
            self._step(box).reboot()
        found = self._step(box).restore()
        stored = self._world.stored(box)
        if found is Found.SHUT_DOWN and stored and stored.shut_down and not (box.on or stored.runner or stored.step):
            rules.kept_off.add(box)
        return found

    def hand_back(self, box: Box) -> bool:
        """Returns whether a maintenance had been left unfinished."""
        self._start_ansible()
        step = self._step(box)
        step.hand_back(take_over=self.take_over)
        return step.changed

    def _start_ansible(self) -> None:
        self._own_runs.append(Holder("simulated", next(_process_ids)))

    def _step(self, box: Box) -> Maintenance:
        if not box.has_node:
            raise MetalwakeError("it has no Node")
        run = self._run(box)
        host = _Host(self._world, box, self._own_runs)
        return Maintenance(run, self._client(), host, self._own_runs[-1], TIME_LIMIT)


class _Host:
    def __init__(self, world: World, box: Box, own_runs: list[Holder]) -> None:
        self._world, self._box, self._own_runs = world, box, own_runs

    def can_log_in(self) -> bool:
        return self._box.lets_us_in

    def boot_id(self) -> str:
        return self._box.boot_id

    def refuse_if_unwise(self, *, reachable: bool, is_off: bool) -> None:
        if reachable and (holds := self._world.control(self._box, "module").holds()):
            raise MetalwakeError(describe(holds))

    def has_ended(self, holder: Holder) -> bool:
        return holder in self._own_runs[:-1]
