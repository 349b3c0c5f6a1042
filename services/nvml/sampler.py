"""Moved to `gpus.sampler`."""

from ..gpus.sampler import PAUSE_FILE, Sampler
from .backend import count_bound_gpus

__all__ = ["PAUSE_FILE", "Sampler", "count_bound_gpus"]
