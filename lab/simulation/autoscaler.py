"""Stands in for Cluster Autoscaler and the scheduler. Each pod needs a machine's one GPU."""

from __future__ import annotations

import itertools
from contextlib import suppress

from ansible_collections.metalwake.k8s.plugins.module_utils.names import SCALE_DOWN_DISABLED
from ansible_collections.metalwake.k8s.services.autoscaler.groups import RequestDenied, is_in_group
from lab.simulation.box import Box
from lab.simulation.world import World


class SimulatedAutoscaler:
    def __init__(self, world: World) -> None:
        self.world = world
        self.wanted_pods = 0
        self.moves_pods = False
        """Whether it finds a machine with a pod so little used that it drains it, if another machine has room."""
        self._numbers = itertools.count()

    @property
    def _is_answered(self) -> bool:
        return self.world.service_runs and self.world.fleet.opened

    def increase(self, delta: int = 1) -> None:
        if self._is_answered:
            self.world.groups.increase(self.world.pool, delta, self.world.now)
            self.world.write()

    def decrease(self, count: int = 1) -> None:
        if self._is_answered:
            self.world.groups.decrease(self.world.pool, count, self.world.now)

    def release(self, box: Box, *, taint: bool = True) -> None:
        """It does not evict: that the service checks for pods by itself is what matters."""
        world, adds_taint = self.world, taint and not box.tainted()
        if not (self._is_answered and world.api.up):
            return
        if adds_taint:
            box.taint()
        world.watch()
        try:
            world.groups.release(world.pool, [world.member(box)], world.now)
            world.write()
        except RequestDenied:
            if adds_taint:
                box.taint(present=False)
            raise

    def restart(self) -> None:
        if self._is_answered and self.world.api.up:
            for box in self.world:
                if is_in_group(self.world.member(box)):
                    box.taint(present=False)
            self.world.watch()

    def loop(self) -> None:
        if self.world.api.up:
            self._schedule()
            if self._is_answered:
                with suppress(RequestDenied):
                    self._scale()

    def _schedule(self) -> None:
        pods = self.world.api.pods
        for box in self.world:
            if len(pods) > self.wanted_pods or not box.ready:
                pods.pop(box.name, None)
        for box in self.world:
            if len(pods) < self.wanted_pods and box.open_to_pods and box.has_gpu:
                pods.setdefault(box.name, f"pod-{next(self._numbers)}")

    def _scale(self) -> None:
        """Machines that are counted and still tainted are upcoming."""
        world, pool = self.world, self.world.pool
        present = [box for box in world if box.has_node and not box.tainted() and is_in_group(world.member(box))]
        short = self.wanted_pods - len(world.api.pods) - (len(pool.counted) - len(present))
        if failed := [box for box in world if world.member(box).record.failed_wake]:
            self.release(failed[0], taint=False)
        elif short > 0 and pool.max_size > len(pool.counted):
            self.increase(min(short, pool.max_size - len(pool.counted)))
        elif len(pool.counted) < pool.min_size:
            self.increase(pool.min_size - len(pool.counted))
        elif len(world.api.pods) == self.wanted_pods:
            self._scale_down([box for box in present if box.ready])

    def _scale_down(self, ready: list[Box]) -> None:
        """Empty machines go first."""
        pool, pods = self.world.pool, self.world.api.pods
        for box in sorted(ready, key=lambda box: box.has_work):
            if len(pool.counted) <= pool.min_size or SCALE_DOWN_DISABLED in box.annotations:
                continue
            if self.moves_pods and box.has_work:
                for other in [one for one in ready if one.open_to_pods and not one.has_work][:1]:
                    pods[other.name] = pods.pop(box.name)
            if not box.has_work:
                self.release(box)
