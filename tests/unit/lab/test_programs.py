"""Where the programs come from. A loopback server plays the official releases."""

import hashlib
import io
import shutil
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from lab import programs
from lab.errors import LabError, Unavailable
from lab.host import run, write

PROGRAM = b"#!/bin/sh\necho released\n"


@pytest.fixture
def path(tmp_path, monkeypatch):
    """The only folder on PATH. It has neither Kubernetes nor micromamba."""
    folder = tmp_path / "bin"
    folder.mkdir()
    for tool in ("tar", "gzip"):
        (folder / tool).symlink_to(shutil.which(tool))
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return folder


@pytest.fixture
def releases(tmp_path, monkeypatch, path):
    folder = tmp_path / "releases"
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("no_proxy", "*")
        for setting in ("KUBERNETES_RELEASES", "ETCD_RELEASES"):
            monkeypatch.setattr(programs, setting, f"http://127.0.0.1:{server.server_port}")
        yield folder
        server.shutdown()


@pytest.fixture
def kubectl_release(releases):
    file = releases / f"v{programs.KUBERNETES_VERSION}/bin/linux/{programs.architecture()}/kubectl"
    write(file.with_suffix(".sha256"), hashlib.sha256(PROGRAM).hexdigest())
    file.write_bytes(PROGRAM)
    return file


def test_a_release_is_downloaded_once(kubectl_release):
    programs.find("kubectl")
    kubectl_release.unlink()
    assert run(programs.find("kubectl")) == "released\n"


def test_a_download_that_does_not_match_its_checksum_is_refused_and_not_kept(kubectl_release):
    kubectl_release.write_bytes(PROGRAM[:-3])
    with pytest.raises(LabError, match="does not match its checksum"):
        programs.find("kubectl")
    kubectl_release.write_bytes(PROGRAM)
    assert programs.find("kubectl").read_bytes() == PROGRAM


def test_etcd_is_unpacked_from_its_release(releases):
    stem = f"etcd-v{programs.ETCD_VERSION}-linux-{programs.architecture()}"
    archive = releases / f"v{programs.ETCD_VERSION}/{stem}.tar.gz"
    archive.parent.mkdir(parents=True)
    with tarfile.open(archive, "w:gz") as tar:
        entry = tarfile.TarInfo(f"{stem}/etcd")
        entry.size, entry.mode = len(PROGRAM), 0o755
        tar.addfile(entry, io.BytesIO(PROGRAM))
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    write(archive.with_name("SHA256SUMS"), f"{'0' * 64}  other.zip\n{digest}  {archive.name}\n")
    assert run(programs.find("etcd")) == "released\n"


def test_path_wins_but_not_with_a_lone_kubectl(path, kubectl_release):
    for name in ("etcd", "kubectl"):
        write(path / name, "#!/bin/sh\necho installed\n", 0o755)
    assert run(programs.find("etcd")) == "installed\n"
    assert run(programs.find("kubectl")) == "released\n"


def test_a_failing_micromamba_gives_way_to_the_release(path, kubectl_release):
    write(path / "micromamba", "#!/bin/sh\nexit 1\n", 0o755)
    assert run(programs.find("kubectl")) == "released\n"


def test_with_no_source_the_error_names_the_cure(releases):
    with pytest.raises(Unavailable, match="on PATH, or install micromamba"):
        programs.find("kubelet")
