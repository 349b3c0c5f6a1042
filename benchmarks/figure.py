"""One line of the table."""

from __future__ import annotations

from dataclasses import dataclass

_COLUMNS = "{:>12}{:>12}{:>8}  {:18}{}"
HEADING = _COLUMNS.format("figure", "baseline", "ratio", "target", "").rstrip()


@dataclass(frozen=True)
class Figure:
    """Less is better. The target is `at_most` for the value, `max_ratio` to the baseline, or neither."""

    what: str
    value: float
    unit: str
    baseline: float | None = None
    at_most: float | None = None
    max_ratio: float | None = None
    unsettled: str = ""
    """Why this run can neither meet nor miss the target."""

    @property
    def missed(self) -> bool:
        limit = self.at_most if self.max_ratio is None else self.max_ratio * (self.baseline or 0)
        return not self.unsettled and limit is not None and self.value > limit

    def __str__(self) -> str:
        ratio = f"{self.value / self.baseline:.2f}x" if self.baseline else ""
        limit = self._amount(self.at_most) if self.max_ratio is None else f"{self.max_ratio:g}x"
        verdict = limit and (self.unsettled or ("MISSED" if self.missed else "met"))
        cells = self._amount(self.value), self._amount(self.baseline), ratio, limit and f"at most {limit}", verdict
        return f"  {self.what:48}{_COLUMNS.format(*cells)}".rstrip()

    def _amount(self, value: float | None) -> str:
        return "" if value is None else f"{float(f'{value:.3g}'):g} {self.unit}".rstrip()
