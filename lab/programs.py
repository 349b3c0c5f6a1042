"""The Kubernetes programs and etcd: from PATH, else conda-forge, else the official release."""

from __future__ import annotations

import hashlib
import os
import platform
import shutil
import sys
import urllib.request
from pathlib import Path

from lab.cache import cached, directory
from lab.errors import LabError, Unavailable
from lab.host import run

UPSTREAM_VARIABLE = "METALWAKE_UPSTREAM_DIR"
KUBERNETES_VERSION = "1.34.3"
ETCD_VERSION = "3.6.5"
KUBERNETES_RELEASES = "https://dl.k8s.io/release"
ETCD_RELEASES = "https://github.com/etcd-io/etcd/releases/download"

_KUBERNETES = ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy", "kubectl")
_CONDA_PACKAGES = (*(f"kubernetes-{part}={KUBERNETES_VERSION}" for part in ("server", "node", "client")), "etcd")


def upstream(name: str) -> Path | None:
    """The real program of that name, if the user has supplied it."""
    folder = os.environ.get(UPSTREAM_VARIABLE)
    return Path(folder, name) if folder and Path(folder, name).is_file() else None


def find(name: str) -> Path:
    """Where etcd or a Kubernetes program is, fetching it if need be."""
    # Kubernetes comes from PATH only as a whole: a lone kubectl or kubelet is seldom of the others' version.
    found = {program: shutil.which(program) for program in (_KUBERNETES if name in _KUBERNETES else [name])}
    if all(found.values()):
        return Path(str(found[name]))
    if shutil.which("micromamba"):
        try:
            return cached("kubernetes", _CONDA_PACKAGES, _install_from_conda_forge) / "bin" / name
        except LabError as error:
            print(f"conda-forge failed, so {name} comes from its official release. {error}", file=sys.stderr)
    return _etcd_release() if name == "etcd" else _kubernetes_release(name)


def find_all() -> dict[str, Path]:
    return {name: find(name) for name in ("etcd", *_KUBERNETES)}


def kubernetes_minor() -> int:
    return int(run(find("kubelet"), "--version").split(".")[1])


def _install_from_conda_forge(prefix: Path) -> None:
    prefix.rmdir()
    env = {**os.environ, "MAMBA_ROOT_PREFIX": str(directory() / "mamba")}
    channel = ("--override-channels", "--channel", "conda-forge")
    run("micromamba", "create", "--yes", "--quiet", "--prefix", prefix, *channel, *_CONDA_PACKAGES, env=env)


def architecture() -> str:
    return {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())


def _kubernetes_release(name: str) -> Path:
    url = f"{KUBERNETES_RELEASES}/v{KUBERNETES_VERSION}/bin/linux/{architecture()}/{name}"
    return cached(name, [url], lambda folder: _download(url, f"{url}.sha256", folder).chmod(0o755)) / name


def _etcd_release() -> Path:
    release = f"{ETCD_RELEASES}/v{ETCD_VERSION}"
    stem = f"etcd-v{ETCD_VERSION}-linux-{architecture()}"

    def unpack(folder: Path) -> None:
        archive = _download(f"{release}/{stem}.tar.gz", f"{release}/SHA256SUMS", folder)
        run("tar", "--extract", "--no-same-owner", "--strip-components=1", "-f", archive, "-C", folder, f"{stem}/etcd")
        archive.unlink()

    return cached("etcd", [release, stem], unpack) / "etcd"


def _download(url: str, checksums_url: str, folder: Path) -> Path:
    target = folder / url.rpartition("/")[2]
    try:
        with urllib.request.urlopen(checksums_url, timeout=60) as response:
            published = [line.split() for line in response.read().decode(errors="replace").splitlines()]
        with urllib.request.urlopen(url, timeout=60) as response, target.open("wb") as file:
            shutil.copyfileobj(response, file)
    except OSError as error:
        raise Unavailable(
            f"Could not download {url} ({error}). Put etcd and the Kubernetes programs on PATH, or install micromamba."
        ) from error
    with target.open("rb") as content:
        digest = hashlib.file_digest(content, "sha256").hexdigest()
    if [digest] not in published and [digest, target.name] not in published:
        target.unlink()
        raise LabError(f"{url} does not match its checksum in {checksums_url}. Try again, or put the program on PATH.")
    return target
