"""containerd's image store. It is filled once and cloned for each machine, which is far quicker than four imports."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from pathlib import Path

from lab import debian
from lab.host import SYSTEM_PATH, run

_SCRIPT = Path(__file__).with_name("scripts") / "import-images.sh"


def import_into(store: Path, archives: Mapping[str, Path]) -> None:
    """Import archives under the given image names, whatever names they hold. No containerd may be using the store."""
    store.mkdir(exist_ok=True)
    isolate = ("unshare", "--mount", "--net", "--pid", "--fork", "--kill-child")
    pairs = [str(part) for pair in archives.items() for part in pair]
    run(*isolate, "sh", _SCRIPT, debian.machine_tree(), store, *pairs, env={"PATH": SYSTEM_PATH})


def clone(store: Path, target: Path) -> None:
    """Blobs and unpacked layers never change, so hard links do for all but the databases."""
    same_disk = _mount_of(store) == _mount_of(target.parent)
    run("cp", "--archive", *(["--link"] if same_disk else []), store, target)
    for database in store.glob("*/*.db"):
        copy = target / database.relative_to(store)
        copy.unlink()
        shutil.copy(database, copy)


def _mount_of(path: Path) -> str:
    return run("findmnt", "--noheadings", "--output=TARGET", "--target", path)
