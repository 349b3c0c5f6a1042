"""The images on every machine: the real program where we have it, else a stand-in under the real image's name."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ansible_collections.metalwake.k8s.plugins.plugin_utils.images import default_images
from lab import oci, packages, programs
from lab.base_images import LIBRARIES, PATH, layers
from lab.cache import cached
from lab.host import CHECKOUT, run
from lab.layout import WORKLOAD_IMAGE

__all__ = ["STAND_IN", "WORKLOAD_IMAGE", "Image", "build"]

STAND_IN = "stand-in"

_CODE = "/opt/stand-ins"
_DETECTOR_CONFIG = Path(__file__).with_name("stand_ins") / "detector_config"


@dataclass(frozen=True)
class _Shape:
    """What a manifest can observe of the real image."""

    program: str
    config: Mapping[str, object]
    files: Mapping[str, Path] = field(default_factory=dict)


def _entrypoint(program: str, **config: object) -> _Shape:
    return _Shape(program, {"Entrypoint": [program], **config})


_SHAPES = {
    "generic-device-plugin": _entrypoint("/generic-device-plugin"),
    "intel-gpu-plugin": _entrypoint("/usr/local/bin/intel_gpu_device_plugin"),
    "nvidia-device-plugin": _entrypoint("/usr/bin/nvidia-device-plugin", Env=[PATH, "NVIDIA_VISIBLE_DEVICES=all"]),
    "amd-device-plugin": _Shape("/root/k8s-device-plugin", {"Cmd": ["./k8s-device-plugin"], "WorkingDir": "/root"}),
    "descheduler": _Shape("/bin/descheduler", {"Cmd": ["/bin/descheduler", "--help"], "User": "1000"}),
    "node-problem-detector": _Shape(
        "/node-problem-detector",
        {"Entrypoint": ["/node-problem-detector"]},
        {f"/config/{file.name}": file for file in _DETECTOR_CONFIG.glob("*.json")},
    ),
    "cluster-autoscaler": _Shape("/cluster-autoscaler", {"Cmd": ["/cluster-autoscaler"], "User": "65532"}),
}


@dataclass(frozen=True)
class Image:
    program: str
    name: str
    origin: str
    archive: Path


def build(folder: Path, store: Path, upstream: Path | None, pull: bool) -> list[Image]:
    """Write an archive for each image into the folder. They lean on the base layers in the store."""
    folder.mkdir(exist_ok=True)
    python, libraries = layers(store)
    code = oci.write_layer(folder / "code.layer", _stand_in_code())
    images = []
    for program, name in default_images(programs.kubernetes_minor()).items():
        archive = folder / f"{program}.tar"
        if upstream and (upstream / archive.name).is_file():
            archive = upstream / archive.name
            origin = f"real image, from {archive}"
        elif program == "python":
            # Never pulled: the stock image does not know the lab's wheel index, and could reach no other.
            oci.write_image(archive, [python], {"Env": [PATH, "LANG=C.UTF-8"], "Cmd": ["python3"]})
            origin = "stand-in (Debian's Python 3.11)"
        elif upstream and (upstream / program).is_file():
            _write_program_image(archive, _SHAPES[program], upstream / program, [python])
            origin = f"real program, from {upstream / program}"
        elif pull:
            archive = _pull(program, name)
            origin = "real image, pulled"
        else:
            module = f"lab.stand_ins.{program.replace('-', '_')}"
            launcher = f'#!/bin/sh\nPYTHONPATH={_CODE}:{LIBRARIES} exec python -u -m {module} "$@"\n'
            _write_program_image(archive, _SHAPES[program], launcher, [python, libraries, code])
            origin = STAND_IN
        images.append(Image(program, name, origin, archive))
    return images


def _write_program_image(archive: Path, shape: _Shape, program: Path | str, below: list[oci.Layer]) -> None:
    # In Debian /bin is a link, which a layer with a folder of that name would hide.
    path = f"/usr{shape.program}" if shape.program.startswith("/bin/") else shape.program
    top = archive.with_suffix(".layer")
    layer = oci.write_layer(top, {path: program, **shape.files})
    oci.write_image(archive, [*below, layer], {"Env": [PATH], **shape.config})
    top.unlink()


def _stand_in_code() -> dict[str, Path]:
    collection = f"{_CODE}/ansible_collections/metalwake/k8s"
    return {
        f"{destination}/{file.relative_to(CHECKOUT)}": file
        for source, destination in {"lab": _CODE, "services": collection, "plugins/module_utils": collection}.items()
        for file in sorted((CHECKOUT / source).rglob("*.py"))
    }


def _pull(program: str, name: str) -> Path:
    def copy(folder: Path) -> None:
        packages.require("skopeo")
        run("skopeo", "copy", f"docker://{name}", f"oci-archive:{folder}/image.tar")

    return cached(f"image-{program}", [name], copy) / "image.tar"
