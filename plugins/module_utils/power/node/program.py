"""Pack one of our modules, with what it imports, into a program that stays on the node when Ansible has left."""

from __future__ import annotations

import ast
import importlib
import importlib.util
import inspect
import io
import shlex
import sys
import zipfile
from types import ModuleType

_MODULE_UTILS = __name__.rsplit(".", 3)[0]


def _collect(module: ModuleType, sources: dict[str, str]) -> None:
    name = "metalwake" + module.__name__.removeprefix(_MODULE_UTILS)
    if name in sources:
        return
    sources[name] = inspect.getsource(module)
    for statement in ast.walk(ast.parse(sources[name])):
        if isinstance(statement, ast.ImportFrom) and statement.level:
            origin = importlib.util.resolve_name("." * statement.level + (statement.module or ""), module.__package__)
            imported = importlib.import_module(origin)
            for alias in statement.names:
                value = getattr(imported, alias.name)
                _collect(value if inspect.ismodule(value) else imported, sources)


def pack(module: ModuleType) -> bytes:
    """A zip application that calls the module's `main`. The same sources give the same bytes."""
    sources: dict[str, str] = {}
    _collect(module, sources)
    files = {"__main__.py": f"from {next(iter(sources))} import main\n\nmain()\n"}
    for name, source in sources.items():
        parts = name.split(".")
        files["/".join(parts) + ".py"] = source
        files.update({"/".join(parts[:depth]) + "/__init__.py": "" for depth in range(1, len(parts))})
    program = io.BytesIO()
    # A `#!` line cannot hold a path with a space. Isolated mode, since it runs as root for callers who are not.
    program.write(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -I "$0" "$@"\n'.encode())
    with zipfile.ZipFile(program, "w") as archive:
        for name, source in sorted(files.items()):
            archive.writestr(zipfile.ZipInfo(name), source)
    return program.getvalue()
