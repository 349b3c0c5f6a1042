"""The one exception that entry points turn into a message for the user."""

from __future__ import annotations


class MetalwakeError(Exception):
    """Something the user can fix. The message names the cause and what to do about it."""
