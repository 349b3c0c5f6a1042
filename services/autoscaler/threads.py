"""A thread that fails ends the service. Deciding from a picture that is no longer updated is worse than a restart."""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Callable
from typing import ParamSpec

_log = logging.getLogger(__name__)
_P = ParamSpec("_P")


def run_or_exit(work: Callable[_P, object], *arguments: _P.args, **options: _P.kwargs) -> None:
    try:
        work(*arguments, **options)
    except Exception:  # noqa: BLE001
        _log.exception("%s stopped, so the service stops too", work.__name__)
        os._exit(1)


def run_forever(loop: Callable[[], None]) -> None:
    threading.Thread(target=run_or_exit, args=(loop,), name=loop.__name__, daemon=True).start()
