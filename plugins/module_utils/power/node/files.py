"""Files on a managed node, written only when they differ."""

from __future__ import annotations

import contextlib
import io
import json
import os
import shutil
import subprocess
import tempfile
import zipfile
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from ...errors import MetalwakeError

HOME = "/opt/metalwake"
GUARD = f"{HOME}/guard"
GUARD_SETTINGS = f"{HOME}/guard.json"
_FORMAT = 1

Show = Callable[[bytes], str]


def run(command: Sequence[str], *, accept: Collection[int] = (0,)) -> str:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=60, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise MetalwakeError(f"`{' '.join(command)}` did not run: {error}") from error
    if done.returncode not in accept:
        raise MetalwakeError(f"`{' '.join(command)}` failed: {(done.stderr or done.stdout).strip()}")
    return done.stdout


def read_settings(path: Path) -> dict[str, Any]:
    """Empty when there is no such file."""
    try:
        settings: dict[str, Any] = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise MetalwakeError(f"{path} is damaged: delete it and run again") from error
    if settings.get("version") != _FORMAT:
        raise MetalwakeError(f"{path} was written by a newer Metalwake: upgrade the collection")
    return settings


def as_text(content: bytes) -> str:
    """A file as a diff shows it: a packed program as the sources in it, and anything else as it is."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = archive.infolist()
            parts = [content[: min((member.header_offset for member in members), default=0)]]
            parts += [f"# {one.filename}\n".encode() + archive.read(one) for one in members if one.file_size]
    except zipfile.BadZipFile:
        parts = [content]
    return b"".join(parts).decode(errors="replace")


class Files:
    """`changes` says what was done, or in check mode what would be. `diffs` shows it for the files."""

    def __init__(self, *, check_mode: bool, root: Path = Path("/")) -> None:
        self.check_mode = check_mode
        self.root = root
        self.changes: list[str] = []
        self.diffs: list[dict[str, str]] = []

    def path(self, name: str) -> Path:
        return self.root / name.lstrip("/")

    def change(self, what: str) -> bool:
        """Note a change, and tell whether to make it."""
        self.changes.append(what)
        return not self.check_mode

    def write(
        self, name: str, content: bytes, mode: int = 0o644, *, folder_mode: int = 0o755, show: Show = as_text
    ) -> None:
        # Resolved, so that a link is written through and stays a link.
        path = self.path(name).resolve()
        if path.is_file() and path.read_bytes() == content and path.stat().st_mode & 0o7777 == mode:
            return
        self._note_diff(name, f"mode {mode:04o}\n{show(content)}", show)
        if self.change(f"write {name}"):
            path.parent.mkdir(folder_mode, parents=True, exist_ok=True)
            # sudo skips a name with a dot, so it never reads half a file.
            with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".metalwake", delete=False) as draft:
                try:
                    draft.write(content)
                    draft.flush()
                    os.fchmod(draft.fileno(), mode)
                    os.fsync(draft.fileno())
                    Path(draft.name).replace(path)
                finally:
                    Path(draft.name).unlink(missing_ok=True)

    def write_settings(self, name: str, settings: dict[str, Any]) -> None:
        self.write(name, json.dumps({"version": _FORMAT, **settings}, indent=2).encode() + b"\n")

    def folder(self, name: str, mode: int) -> None:
        """With exactly this mode, whatever the umask."""
        path = self.path(name)
        if not (path.is_dir() and path.stat().st_mode & 0o7777 == mode) and self.change(f"make folder {name}"):
            path.mkdir(parents=True, exist_ok=True)
            path.chmod(mode)

    def remove_folder(self, name: str) -> None:
        """With all that is in it. No link in it is followed."""
        if self.path(name).is_dir() and self.change(f"remove {name}"):
            shutil.rmtree(self.path(name))

    def link(self, name: str, target: str) -> None:
        path = self.path(name)
        if path.is_symlink():
            return
        self._note_diff(name, f"link to {target}\n", as_text)
        if self.change(f"link {name}"):
            path.parent.mkdir(0o755, parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            path.symlink_to(target)

    def remove(self, *names: str) -> None:
        for name in names:
            path = self.path(name)
            if not (path.is_symlink() or path.exists()):
                continue
            self._note_diff(name, "", as_text)
            if self.change(f"remove {name}"):
                path.unlink()
                if path.parent == self.path(HOME):
                    with contextlib.suppress(OSError):
                        path.parent.rmdir()

    def _note_diff(self, name: str, after: str, show: Show) -> None:
        path = self.path(name)
        if path.is_symlink() and not (after and path.is_file()):
            before = f"link to {path.readlink()}\n"
        else:
            before = f"mode {path.stat().st_mode & 0o7777:04o}\n{show(path.read_bytes())}" if path.is_file() else ""
        self.diffs.append({"before_header": name, "after_header": name, "before": before, "after": after})
