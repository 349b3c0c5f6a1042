"""What the admin has said about people's work on a machine."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple


class WorkRules(NamedTuple):
    """The `power_*` variables of the same names."""

    ignore_users: Sequence[str] = ()
    ignore_commands: Sequence[str] = ()
    load_cores: float = 0.5
    load_seconds: int = 5
    keep_awake_limit: int = 24 * 3600


# The same, as the modules take it.
RULES_OPTION = {
    "type": "dict",
    "apply_defaults": True,
    "options": {
        "ignore_users": {"type": "list", "elements": "str", "default": []},
        "ignore_commands": {"type": "list", "elements": "str", "default": []},
        "load_cores": {"type": "float", "default": WorkRules().load_cores},
        "load_seconds": {"type": "int", "default": WorkRules().load_seconds},
        "keep_awake_limit": {"type": "int", "default": WorkRules().keep_awake_limit},
    },
}
