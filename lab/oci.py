"""Writes container images as OCI archives."""

from __future__ import annotations

import hashlib
import io
import json
import tarfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lab.programs import architecture

_MEDIA_TYPE = "application/vnd.oci.image"


@dataclass(frozen=True)
class Layer:
    digest: str
    size: int
    # Without a file the archive only refers to the layer, and the store that imports it must hold it already.
    file: Path | None = None

    @classmethod
    def of(cls, file: Path) -> Layer:
        with file.open("rb") as content:
            return cls(f"sha256:{hashlib.file_digest(content, 'sha256').hexdigest()}", file.stat().st_size, file)


def write_layer(file: Path, programs: Mapping[str, Path | str]) -> Layer:
    """A layer of files that anyone may read and run, each copied from a Path or given as text."""
    with tarfile.open(file, "w") as tar:
        for path, content in programs.items():
            _add(tar, path.lstrip("/"), content.read_bytes() if isinstance(content, Path) else content.encode())
    return Layer.of(file)


def write_image(file: Path, layers: Sequence[Layer], config: Mapping[str, object]) -> Path:
    with tarfile.open(file, "w") as tar:

        def add_document(kind: str, document: object) -> dict[str, object]:
            content = json.dumps(document).encode()
            digest = hashlib.sha256(content).hexdigest()
            _add(tar, f"blobs/sha256/{digest}", content)
            return {"mediaType": f"{_MEDIA_TYPE}.{kind}.v1+json", "digest": f"sha256:{digest}", "size": len(content)}

        for layer in layers:
            if layer.file:
                tar.add(layer.file, f"blobs/{layer.digest.replace(':', '/')}")
        image = {
            "architecture": architecture(),
            "os": "linux",
            "config": config,
            "rootfs": {"type": "layers", "diff_ids": [layer.digest for layer in layers]},
        }
        manifest = {
            "schemaVersion": 2,
            "config": add_document("config", image),
            "layers": [
                {"mediaType": f"{_MEDIA_TYPE}.layer.v1.tar", "digest": layer.digest, "size": layer.size}
                for layer in layers
            ],
        }
        index = {"schemaVersion": 2, "manifests": [add_document("manifest", manifest)]}
        _add(tar, "index.json", json.dumps(index).encode())
        _add(tar, "oci-layout", b'{"imageLayoutVersion": "1.0.0"}')
    return file


def _add(tar: tarfile.TarFile, name: str, content: bytes) -> None:
    entry = tarfile.TarInfo(name)
    entry.size, entry.mode = len(content), 0o755
    tar.addfile(entry, io.BytesIO(content))
