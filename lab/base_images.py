"""The big layers, which seldom change: Debian with Python, the stand-ins' libraries, and busybox."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path

from lab import debian, image_store, oci, wheels
from lab.cache import cached
from lab.host import SYSTEM_PATH, run, write
from lab.layout import SITE_ADDRESS, WHEEL_INDEX_PORT, WORKLOAD_IMAGE

LIBRARIES = "/opt/stand-in-libraries"
PATH = f"PATH={SYSTEM_PATH}"
PIP_CONF = f"[global]\nindex-url = http://{SITE_ADDRESS}:{WHEEL_INDEX_PORT}/\ntrusted-host = {SITE_ADDRESS}\n"


def store() -> Path:
    """An image store that holds them, unpacked."""
    inputs = (debian.machine_tree(), debian.python_tree(), wheels.index())
    return cached("base-images", [*map(str, inputs), Path(__file__), WORKLOAD_IMAGE, PIP_CONF], _build) / "store"


def layers(store: Path) -> list[oci.Layer]:
    """The Python layer and the libraries' layer of that store, or of a clone of it."""
    return [oci.Layer(*entry) for entry in json.loads((store / "layers.json").read_text())]


def _build(folder: Path) -> None:
    folder.chmod(0o700)
    with tempfile.TemporaryDirectory(dir=folder) as name:
        scratch = Path(name)
        write(scratch / "python/etc/pip.conf", PIP_CONF)
        python = _layer_of(scratch / "python.layer", debian.python_tree(), "-C", scratch / "python", "./etc/pip.conf")
        wheels.install_all(scratch / f"libraries{LIBRARIES}")
        libraries = _layer_of(scratch / "libraries.layer", scratch / "libraries")
        archives = {
            "lab.invalid/base:1": oci.write_image(scratch / "base.tar", [python, libraries], {}),
            WORKLOAD_IMAGE: _write_busybox(scratch),
        }
        image_store.import_into(folder / "store", archives)
    write(folder / "store/layers.json", json.dumps([[layer.digest, layer.size] for layer in (python, libraries)]))


def _write_busybox(scratch: Path) -> Path:
    root = scratch / "busybox"
    for name, mode in {"bin": 0o755, "tmp": 0o1777}.items():
        (root / name).mkdir(parents=True)
        (root / name).chmod(mode)
    run("cp", debian.machine_tree() / "bin/busybox", root / "bin")
    for applet in set(run(root / "bin/busybox", "--list").split()) - {"busybox"}:
        (root / "bin" / applet).symlink_to("busybox")
    # As PID 1, a program that does not handle SIGTERM holds up every pod's deletion.
    config = {"Env": [PATH], "Cmd": ["sh", "-c", "trap exit TERM; sleep inf & wait"]}
    return oci.write_image(scratch / "busybox.tar", [_layer_of(scratch / "busybox.layer", root)], config)


def _layer_of(file: Path, tree: Path, *more: str | Path) -> oci.Layer:
    run("tar", "--create", "--numeric-owner", "--file", file, "-C", tree, ".", *more)
    return oci.Layer.of(file)
