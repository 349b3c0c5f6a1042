"""The handlers in the config of containerd or CRI-O."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .sysfs import inside, matching, read
from .toml import Key, flatten

Config = dict[Key, list[str]]

_PROGRAM_KEYS = (("options", "BinaryName"), ("runtime_path",))
_DEFAULT_KEYS = (("containerd", "default_runtime_name"), ("runtime", "default_runtime"))
_CRI_PLUGINS = {"cri", "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime"}


@dataclass(frozen=True)
class Handlers:
    programs: dict[str, str] = field(default_factory=dict)
    """The program of each handler, or "" where it names none."""
    default: str | None = None


def read_config(root: Path, patterns: Sequence[str]) -> Config:
    """These files and all that they import, each laid over those before it."""
    config: Config = {}
    files = [path for pattern in patterns for path in matching(root, pattern)]
    for path in files:
        own = flatten(read(inside(root, path)))
        config.update(own)
        for pattern in own.get(("imports",), []):
            imported = matching(root, posixpath.normpath(posixpath.join(posixpath.dirname(path), pattern)))
            files += [one for one in imported if one not in files]
    return config


def handlers_in(config: Config) -> Handlers:
    if _CRI_PLUGINS.intersection(config.get(("disabled_plugins",), [])):
        return Handlers()
    programs: dict[str, str] = {}
    default = None
    for key, values in config.items():
        if key[-2:] in _DEFAULT_KEYS and values:
            default = values[0]
        elif "runtimes" in key[:-1]:
            name, *rest = key[key.index("runtimes") + 1 :]
            program = values[0] if values and tuple(rest) in _PROGRAM_KEYS else ""
            programs[name] = program or programs.get(name, "")
    return Handlers(programs, default)
