"""When a sleeping machine has to be woken, so that its kubelet can renew its client certificate.

A running kubelet renews it before 90% of its life has passed. So a machine that goes off has a tenth of that life left
at least, and one that starts after that point renews it at once. An expired one needs a new join.
"""

from __future__ import annotations

import msgspec

from .record import Record

OWNER = "certificate"
_RENEWED_BY = 0.9
_WAKE_AT = 0.91
# As a share of the certificate's lifetime. It must stay below the tenth that is sure to be left.
_LONGEST_SLEEP = 0.08


class Certificate(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    """What is known of a kubelet's certificate.

    The dates are those of the last renewal that we saw, and there may have been a later one.
    """

    kubelet_ran_at: int = 0
    not_before: int = 0
    not_after: int = 0

    def life(self, usual: float) -> float:
        return self.not_after - self.not_before or usual

    def wake_at(self, usual_life: float) -> float:
        if self._is_current:
            return self._at(_WAKE_AT)
        return self.kubelet_ran_at + _LONGEST_SLEEP * self.life(usual_life)

    def may_expire_at(self, usual_life: float) -> float:
        if self._is_current or self.renewal_is_missing:
            return self.not_after
        return self.kubelet_ran_at + (1 - _RENEWED_BY) * self.life(usual_life)

    @property
    def renewal_is_missing(self) -> bool:
        """A kubelet that runs after the date has another certificate, whether or not we saw it come."""
        return self._at(_WAKE_AT) <= self.kubelet_ran_at < self.not_after

    @property
    def _is_current(self) -> bool:
        return self.kubelet_ran_at < self._at(_RENEWED_BY)

    def _at(self, share: float) -> float:
        return self.not_before + share * (self.not_after - self.not_before)


def certificate_of(record: Record) -> Certificate:
    note = record.note_of(OWNER)
    return msgspec.json.decode(note.data, type=Certificate) if note else Certificate()
