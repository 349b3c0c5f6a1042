"""Reading kubeconfig files and merging them, as kubectl does. No error quotes a value, since any may be a secret."""

from __future__ import annotations

import base64
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from ..documents import DocumentError, read_yaml
from ..errors import MetalwakeError
from .access import read_file
from .kubectl_yaml import KubectlDialect

_T = TypeVar("_T")
_EXPECTED = {str: "text. Put it in quotes", bool: "true or false, without quotes", list: "a list", dict: "a mapping"}


class _KubeconfigDialect(KubectlDialect):
    last_of_repeated_keys_wins = True


@dataclass(frozen=True)
class Section:
    """A mapping whose fields are checked as they are read. As in Go, one that is absent or null is empty."""

    subject: str
    fields: dict[str, Any] = field(repr=False)
    folder: Path = Path()
    """Where its relative paths start."""

    def name_of(self, key: str) -> str:
        return f"`{key}` of {self.subject}"

    def text(self, key: str) -> str:
        return self._checked(key, self.fields.get(key), str)

    def flag(self, key: str) -> bool:
        return self._checked(key, self.fields.get(key), bool)

    def texts(self, key: str) -> list[str]:
        return [self._checked(key, item, str) for item in self._checked(key, self.fields.get(key), list)]

    def section(self, key: str) -> Section:
        return Section(self.name_of(key), self._checked(key, self.fields.get(key), dict), self.folder)

    def sections(self, key: str) -> list[Section]:
        items = self._checked(key, self.fields.get(key), list)
        if not all(isinstance(item, (dict, type(None))) for item in items):
            raise MetalwakeError(f"{self.name_of(key)} must be a list of mappings.")
        return [Section(f"an entry in {self.name_of(key)}", item or {}, self.folder) for item in items]

    def has(self, key: str) -> bool:
        return self.fields.get(key) is not None

    def path(self, key: str) -> Path | None:
        # Go drops each ".." before it follows any link.
        return Path(os.path.normpath(self.folder / self.text(key))) if self.text(key) else None

    def pem(self, key: str) -> bytes | Path | None:
        """What `KEY-data` holds, or the readable file that `KEY` names."""
        path, encoded = self.path(key), self.text(f"{key}-data")
        if path and encoded:
            raise MetalwakeError(f"{self.name_of(key)} is set, and so is `{key}-data`. Remove one of them.")
        if path:
            read_file(path, self.name_of(key))
            return path
        try:
            return base64.b64decode("".join(encoded.split()), validate=True) or None
        except ValueError:
            raise MetalwakeError(f"{self.name_of(f'{key}-data')} is not base64. Copy it again, in full.") from None

    def _checked(self, key: str, value: object, kind: type[_T]) -> _T:
        if value is None:
            return kind()
        if not isinstance(value, kind):
            raise MetalwakeError(f"{self.name_of(key)} must be {_EXPECTED[kind]}.")
        return value


@dataclass
class Kubeconfig:
    files: list[Path] = field(default_factory=list)
    """Those that exist."""
    current_context: str = ""
    entries: dict[tuple[str, str], Section] = field(default_factory=dict)
    """By kind, which is "cluster", "user" or "context", and name."""

    @property
    def subject(self) -> str:
        return f"the kubeconfig {os.pathsep.join(map(str, self.files))}"


def parse(content: bytes, subject: str, folder: Path = Path()) -> Section:
    """The first document of YAML or JSON."""
    try:
        document = next(iter(read_yaml(content, _KubeconfigDialect())), None)
    except DocumentError as error:
        raise MetalwakeError(f"Cannot read {subject}: {error}.") from None
    if not isinstance(document, (dict, type(None))):
        raise MetalwakeError(f"Cannot read {subject}: it is not a mapping of fields.")
    return Section(subject, document or {}, folder)


def merge(paths: Sequence[Path]) -> Kubeconfig:
    """The first file to set the current context wins, and so does the first to name an entry, with all its fields."""
    merged = Kubeconfig()
    for path in paths:
        try:
            content = path.read_bytes()
        except FileNotFoundError:
            continue
        except OSError as error:
            raise MetalwakeError(f"Cannot read the kubeconfig {path}: {error.strerror}.") from None
        file = parse(content, f"the kubeconfig {path}", path.absolute().parent)
        if file.text("kind") not in ("", "Config") or file.text("apiVersion") not in ("", "v1"):
            raise MetalwakeError(f"{path} is not a kubeconfig, which has `apiVersion: v1` and `kind: Config`.")
        current_context = file.text("current-context")
        merged = Kubeconfig(
            [*merged.files, path], merged.current_context or current_context, {**_entries(file), **merged.entries}
        )
    return merged


def _entries(file: Section) -> dict[tuple[str, str], Section]:
    entries: dict[tuple[str, str], Section] = {}
    for kind in ("cluster", "user", "context"):
        for entry in file.sections(f"{kind}s"):
            name = entry.text("name")
            if (kind, name) in entries:
                raise MetalwakeError(f"Two {kind}s are named {name} in {file.subject}. Rename or remove one.")
            subject = f"the {kind} {name} in {file.subject}"
            entries[kind, name] = Section(subject, entry.section(kind).fields, file.folder)
    return entries
