"""Stands in for a kubelet's client certificate, its rotation, and the requests that the API server keeps."""

from __future__ import annotations

from random import Random

from ansible_collections.metalwake.k8s.services.autoscaler.certificates import Renewal
from lab.simulation.box import Box
from lab.simulation.rules import require

_REQUEST_KEPT_SECONDS = 200


class KubeletCertificate:
    def __init__(self, box: Box, life: float, chance: Random) -> None:
        """It is as old as it can be in a machine that has just gone off."""
        self._box, self.life, self._chance = box, life, chance
        self.not_before = box.clock() - life * chance.uniform(0, 0.89)
        self.is_approved = True
        self.renewals = 0
        self._boot, self._renew_at, self._waits = -1, 0.0, False

    def live(self, now: float) -> None:
        box = self._box
        require(now < self.not_before + self.life, box, "its kubelet's certificate has expired")
        if self._boot != box.boots:
            # Each start of a kubelet draws the time anew.
            self._boot, self._renew_at = box.boots, self.not_before + self.life * self._chance.uniform(0.7, 0.9)
        self._waits = self._waits or (box.ready and box.on and now >= self._renew_at)
        if self._waits and self.is_approved:
            self.not_before, self.renewals, self._boot, self._waits = now, self.renewals + 1, -1, False

    def requests(self, now: float) -> list[Renewal]:
        if self._waits:
            return [Renewal(self._box.name)]
        is_kept = self.renewals and now - self.not_before < _REQUEST_KEPT_SECONDS
        return [Renewal(self._box.name, int(self.not_before), int(self.not_before + self.life))] * bool(is_kept)
