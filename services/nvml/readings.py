"""Moved to `gpus.readings`."""

from ..gpus.readings import *  # noqa: F403
