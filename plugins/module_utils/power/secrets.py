"""Where drivers get keys and passwords. They ask at each use, so a rotated Secret needs no restart."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from .errors import Refused

Secrets = Callable[[str], str]


def secrets_in(directory: Path) -> Secrets:
    """Files, with relative names looked up in `directory`: the mounted Secret, or the config file's folder."""

    def read(name: str) -> str:
        path = directory / name
        try:
            return path.read_text(encoding="utf-8-sig").rstrip("\n")
        except UnicodeDecodeError:
            raise Refused(f"the secret file {path} is not UTF-8 text") from None
        except (OSError, ValueError) as error:
            why = error.strerror if isinstance(error, OSError) else "Not a path"
        if os.path.lexists(path):
            raise Refused(f"cannot read the secret file {path}: {why}")
        # A password or a key is easily pasted where its file's name belongs.
        raise Refused(
            f"cannot read the secret file that its config names, from {directory}: {why}. passwordFile, keyFile, "
            "secureOnFile and environmentFiles take a file's name, not the secret"
        )

    return read
