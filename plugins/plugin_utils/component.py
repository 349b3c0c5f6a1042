"""What a component is: its settings, its plan and its hooks. `components/registry.py` lists them all."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic

from ..module_utils.cluster.client import Object
from .read_settings import SettingsT
from .site import Plan, Site


def _no_change(*_arguments: object) -> bool:
    return False


def _as_it_is(obj: Object) -> Object:
    return obj


@dataclass(frozen=True)
class Component(Generic[SettingsT]):
    """`plan` only reads.

    The hooks are for what a plan cannot express. They obey `site.check_mode`, and return whether anything changed.
    """

    settings: type[SettingsT]
    plan: Callable[[Site, SettingsT], Plan]
    refuse_early: Callable[[Site, SettingsT], object] = _no_change
    """Runs before the play's first write, also when the component is switched off. It only reads, and may raise."""
    before_apply: Callable[[Site, Plan], bool] = _no_change
    after_apply: Callable[[Site, SettingsT], bool] = _no_change
    """Runs once what was applied is ready."""
    before_removal: Callable[[Site], bool] = _no_change
    after_removal: Callable[[Site], bool] = _no_change
    """These two run instead of the two above when the component is switched off."""
    for_diff: Callable[[Object], Object] = _as_it_is
    """One of its objects without what --diff must not show. A Secret's values are hidden in any case."""
