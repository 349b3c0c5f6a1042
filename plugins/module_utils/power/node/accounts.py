"""The host's accounts, by user ID."""

from __future__ import annotations

import pwd
from functools import cache

# systemd lends these to services and greeters. The last is `nobody`.
_LENT_IDS = range(60578, 65535)
_FIRST_ORDINARY_ID = 1000


@cache
def _account(uid: int) -> pwd.struct_passwd | None:
    try:
        return pwd.getpwuid(uid)
    except KeyError:
        return None


def user_name(uid: int) -> str:
    account = _account(uid)
    return account.pw_name if account else f"user {uid}"


def can_log_in(uid: int) -> bool:
    """False for the accounts of daemons and greeters. While a directory server is down, people have only an ID."""
    if uid in _LENT_IDS:
        return False
    account = _account(uid)
    if account is None:
        return uid >= _FIRST_ORDINARY_ID
    return uid == 0 or not account.pw_shell.endswith(("/nologin", "/false"))
